//! Labelled boxes on a photo.

use std::convert::Infallible;

use embedded_graphics::mono_font::MonoTextStyleBuilder;
use embedded_graphics::mono_font::iso_8859_1::FONT_9X18_BOLD;
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::{PrimitiveStyleBuilder, Rectangle, StrokeAlignment};
use embedded_graphics::text::{Baseline, Text};
use image::{Rgb, RgbImage};

use crate::detection::Detection;

/// Light enough for black text.
const COLOURS: [Rgb888; 4] = [Rgb888::CSS_LIME, Rgb888::CSS_CYAN, Rgb888::CSS_YELLOW, Rgb888::CSS_VIOLET];
/// Lines and letters grow by their own size with every this many pixels of the photo's longer side.
const PIXELS_PER_SCALE_STEP: u32 = 1000;

pub fn with_boxes(picture: RgbImage, detections: &[Detection]) -> RgbImage {
    let scale = picture.width().max(picture.height()).div_ceil(PIXELS_PER_SCALE_STEP);
    let mut canvas = Canvas { picture, scale };
    let framed = detections.iter().enumerate().map(|(index, object)| {
        let from = Point::new(object.left, object.top) / scale as i32;
        let to = Point::new(object.right, object.bottom) / scale as i32;
        (object, Rectangle::with_corners(from, to), COLOURS[index % COLOURS.len()])
    });
    // Labels go over all the frames, and the best detection's goes on top.
    framed.clone().rev().for_each(|(_, frame, colour)| canvas.draw_frame(frame, colour));
    framed.rev().for_each(|(object, frame, colour)| canvas.draw_label(object, frame.top_left, colour));
    canvas.picture
}

/// A picture that is drawn on in squares of `scale` pixels a side.
struct Canvas {
    picture: RgbImage,
    scale: u32,
}

impl Canvas {
    fn draw_frame(&mut self, frame: Rectangle, colour: Rgb888) {
        let line = PrimitiveStyleBuilder::new().stroke_color(colour).stroke_width(2);
        let Ok(()) = frame.into_styled(line.stroke_alignment(StrokeAlignment::Inside).build()).draw(self);
    }

    fn draw_label(&mut self, object: &Detection, corner: Point, colour: Rgb888) {
        let style = MonoTextStyleBuilder::new().font(&FONT_9X18_BOLD).text_color(Rgb888::BLACK);
        let words = format!(" {} {:.0}% ", object.label, 100.0 * object.score);
        let mut label =
            Text::with_baseline(&words, corner, style.background_color(colour).build(), Baseline::Top);
        let last_that_fits = Point::zero() + self.size().saturating_sub(label.bounding_box().size);
        label.position = corner.component_min(last_that_fits);
        let Ok(_) = label.draw(self);
    }
}

impl OriginDimensions for Canvas {
    fn size(&self) -> Size {
        Size::from(self.picture.dimensions()) / self.scale
    }
}

impl DrawTarget for Canvas {
    type Color = Rgb888;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Rgb888>>>(&mut self, pixels: I) -> Result<(), Infallible> {
        let bounds = self.bounding_box();
        let scale = self.scale;
        for Pixel(point, colour) in pixels.into_iter().filter(|Pixel(point, _)| bounds.contains(*point)) {
            for Point { x, y } in Rectangle::new(point * scale as i32, Size::new_equal(scale)).points() {
                self.picture.put_pixel(x as u32, y as u32, Rgb([colour.r(), colour.g(), colour.b()]));
            }
        }
        Ok(())
    }
}
