//! What the detector finds.

/// An object, with the edges of its box in pixels of the upright photo.
#[derive(Debug)]
pub struct Detection {
    pub label: String,
    pub score: f32,
    pub left: i32,
    pub top: i32,
    pub right: i32,
    pub bottom: i32,
}
