//! PNG and JPEG files, as the frames that a camera would have given.

use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use dlr::{Artifact, Tensor};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Rgb, RgbImage};

const MAX_FILE_BYTES: u64 = 256 << 20;

/// Whether a file is named as a photo. Its contents are not tried, since it may be a pipe.
pub fn is_photo(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["png", "jpg", "jpeg"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// Decodes a photo, and turns it upright as its EXIF data says.
pub fn open(path: &Path) -> Result<RgbImage> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "expected a photo of at most {MAX_FILE_BYTES} bytes");
    let reader =
        ImageReader::with_format(Cursor::new(&bytes), ImageFormat::from_path(path)?).with_guessed_format()?;
    let is_jpeg = reader.format() == Some(ImageFormat::Jpeg);
    let mut decoder = reader.into_decoder()?;
    ensure!(!is_jpeg || has_end_marker(&bytes), "the JPEG is cut short: it has no end marker");
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut photo = DynamicImage::from_decoder(decoder)?;
    photo.apply_orientation(orientation);
    Ok(photo.into_rgb8())
}

/// Whether a JPEG's image data ends properly. The decoder would make up what is missing.
fn has_end_marker(jpeg: &[u8]) -> bool {
    const FILL: u8 = 0xFF;
    const START_OF_SCAN: u8 = 0xDA;
    const END_OF_IMAGE: u8 = 0xD9;
    // The segments before the first scan are skipped, since a thumbnail in one has an end of its own.
    let mut rest = jpeg.get(2..).unwrap_or_default();
    while let [FILL, marker, high, low, ..] = *rest {
        let length = match marker {
            START_OF_SCAN => break,
            FILL => 1,
            _ => 2 + usize::from(u16::from_be_bytes([high, low])),
        };
        rest = rest.get(length..).unwrap_or_default();
    }
    rest.windows(2).any(|pair| pair == [FILL, END_OF_IMAGE])
}

/// An input that takes frames, as the metadata's `Frames` describes it.
pub struct FrameInput {
    position: usize,
    pixels: String,
    colours: Colours,
    /// The position of the input for the picture's height and width, if the frames are padded.
    size_position: Option<usize>,
}

impl FrameInput {
    /// Returns `None` for an input that takes no frames.
    pub fn of(artifact: &Artifact, position: usize) -> Result<Option<Self>> {
        let inputs = artifact.input_info();
        let text = |entry: usize, key: &str| artifact.metadata::<String>(&format!("Frames.{entry}.{key}"));
        let is_entry = |&entry: &usize| text(entry, "input").is_ok_and(|it| it == inputs[position].name());
        let Some(entry) = (0..inputs.len()).find(is_entry) else { return Ok(None) };
        let size_input = text(entry, "size_input").ok();
        Ok(Some(Self {
            position,
            pixels: text(entry, "pixels")?,
            colours: Colours::new(&text(entry, "colour_matrix")?, &text(entry, "colour_range")?)?,
            size_position: size_input.and_then(|name| inputs.iter().position(|it| it.name() == name)),
        }))
    }

    /// The frame and, if it is padded, its size, each with the position of its input.
    pub fn tensors_of(&self, photo: &RgbImage) -> Result<Vec<(usize, Tensor)>> {
        let frame = self.encode(photo)?;
        let Some(size_position) = self.size_position else {
            return Ok(vec![(self.position, Tensor::new(&frame.shape, &frame.bytes)?)]);
        };
        let padded_shape = [1, frame.shape[1], frame.shape[2..].iter().product()];
        Ok(vec![
            (self.position, Tensor::new(&padded_shape, &frame.bytes)?),
            (size_position, Tensor::new(&[2], &[frame.height as i64, frame.shape[2] as i64])?),
        ])
    }

    fn encode(&self, photo: &RgbImage) -> Result<Frame> {
        let (height, width) = (photo.height() as usize, photo.width() as usize);
        let pixels = photo.pixels();
        let (last_axis, bytes): (&[usize], _) = match self.pixels.as_str() {
            "rgb" => (&[3], photo.as_raw().clone()),
            "bgr" => (&[3], pixels.flat_map(|&Rgb([r, g, b])| [b, g, r]).collect()),
            "rgba" => (&[4], pixels.flat_map(|&Rgb([r, g, b])| [r, g, b, u8::MAX]).collect()),
            "grey" => (&[], pixels.map(|pixel| GREY.luma(pixel)).collect()),
            "nv12" | "i420" | "yuyv" => return self.encode_yuv(photo),
            other => bail!("expected a known pixel format in the metadata, found {other:?}"),
        };
        Ok(Frame { shape: [&[1, height, width], last_axis].concat(), height, bytes })
    }

    /// Pixels share their chroma in pairs or in squares, so an odd last column or row is left out.
    fn encode_yuv(&self, photo: &RgbImage) -> Result<Frame> {
        let block_height = if self.pixels == "yuyv" { 1 } else { 2 };
        let height = photo.height() / block_height * block_height;
        let width = photo.width() / 2 * 2;
        let found = format!("{} by {}", photo.width(), photo.height());
        ensure!(height > 0 && width > 0, "expected at least 2 by {block_height} pixels, found {found}");

        let places = |rows: u32, columns: u32| (0..rows).flat_map(move |y| (0..columns).map(move |x| (x, y)));
        let luma = places(height, width).map(|place| self.colours.luma(&photo[place]));
        let chroma = places(height / block_height, width / 2).map(|(left, top)| {
            let block = places(block_height, 2).map(|(x, y)| &photo[(2 * left + x, block_height * top + y)]);
            self.colours.chroma(block)
        });
        let (height, width) = (height as usize, width as usize);
        let planar = vec![1, height * 3 / 2, width];
        let (shape, bytes) = match self.pixels.as_str() {
            "nv12" => (planar, luma.chain(chroma.flatten()).collect()),
            "i420" => {
                (planar, luma.chain(chroma.clone().map(|[u, _]| u)).chain(chroma.map(|[_, v]| v)).collect())
            }
            _ => (vec![1, height, width, 2], luma.zip(chroma.flatten()).flat_map(<[u8; 2]>::from).collect()),
        };
        Ok(Frame { shape, height, bytes })
    }
}

struct Frame {
    shape: Vec<usize>,
    /// The picture's height, which is less than the number of rows if those include chroma.
    height: usize,
    bytes: Vec<u8>,
}

/// How YUV encodes a colour.
struct Colours {
    /// The shares of red, green and blue in the luma.
    shares: [f32; 3],
    is_limited: bool,
}

const BT601: [f32; 3] = [0.299, 0.587, 0.114];
const BT709: [f32; 3] = [0.2126, 0.7152, 0.0722];
/// The encoding whose luma is a pixel's grey level.
const GREY: Colours = Colours { shares: BT601, is_limited: false };

impl Colours {
    fn new(matrix: &str, range: &str) -> Result<Self> {
        let shares = [("bt601", BT601), ("bt709", BT709)].into_iter().find(|(name, _)| *name == matrix);
        let (_, shares) =
            shares.with_context(|| format!("expected bt601 or bt709 in the metadata, found {matrix:?}"))?;
        Ok(Self { shares, is_limited: range == "limited" })
    }

    fn brightness(&self, &Rgb([red, green, blue]): &Rgb<u8>) -> f32 {
        self.shares[0] * f32::from(red) + self.shares[1] * f32::from(green) + self.shares[2] * f32::from(blue)
    }

    fn luma(&self, pixel: &Rgb<u8>) -> u8 {
        let (black, scale) = if self.is_limited { (16.0, 219.0 / 255.0) } else { (0.0, 1.0) };
        (black + scale * self.brightness(pixel)).round() as u8
    }

    /// The mean U and V of some pixels.
    fn chroma<'a>(&self, pixels: impl Iterator<Item = &'a Rgb<u8>> + Clone) -> [u8; 2] {
        let scale = if self.is_limited { 224.0 / 255.0 } else { 1.0 } / pixels.clone().count() as f32;
        // U is the excess of blue over the luma, and V that of red.
        [2, 0].map(|channel| {
            let excess: f32 = pixels.clone().map(|it| f32::from(it[channel]) - self.brightness(it)).sum();
            (128.0 + scale * excess / (2.0 * (1.0 - self.shares[channel]))).round() as u8
        })
    }
}
