//! Borrowed and owned tensors.

use std::fmt;

use zerocopy::IntoBytes;

use crate::error::{bail, ensure, error};
use crate::{DType, Element, Result, limits};

/// A borrowed tensor: a dtype, a shape and the elements in row-major order.
#[derive(Clone, Copy)]
pub struct TensorView<'a> {
    dtype: DType,
    shape: &'a [usize],
    bytes: &'a [u8],
}

impl<'a> TensorView<'a> {
    /// Views `elements` as a tensor of that shape.
    ///
    /// # Errors
    /// If the shape does not hold exactly that many elements.
    #[inline]
    pub fn new<T: Element>(shape: &'a [usize], elements: &'a [T]) -> Result<Self> {
        let (expected, found) = (byte_count(T::DTYPE, shape)? / size_of::<T>(), elements.len());
        ensure!(expected == found, ShapeMismatch, "shape {shape:?} holds {expected} elements, found {found}");
        Ok(Self::checked(T::DTYPE, shape, T::to_bytes(elements)))
    }

    /// For `bytes` that are known to be aligned for `dtype`, and as many as `shape` holds.
    #[inline]
    pub(crate) fn checked(dtype: DType, shape: &'a [usize], bytes: &'a [u8]) -> Self {
        Self { dtype, shape, bytes }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The dimensions, none for a scalar.
    pub fn shape(&self) -> &'a [usize] {
        self.shape
    }

    /// The number of dimensions.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The product of the dimensions.
    pub fn element_count(&self) -> usize {
        self.bytes.len() / self.dtype.size()
    }

    /// The elements as bytes, in this machine's byte order.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The elements, without a copy.
    ///
    /// # Errors
    /// If `T` is not the tensor's type, or a kernel wrote a `bool` that is neither 0 nor 1.
    #[inline]
    pub fn as_slice<T: Element>(&self) -> Result<&'a [T]> {
        let (asked, held) = (T::DTYPE, self.dtype);
        ensure!(asked == held, TypeMismatch, "the tensor holds {held}, but was read as {asked}");
        T::from_bytes(self.bytes)
            .ok_or_else(|| error!(TypeMismatch, "the tensor holds bytes that are not valid as {held}"))
    }

    /// Copies the elements into `target`.
    ///
    /// # Errors
    /// As for [`as_slice`](Self::as_slice), and if `target` has another length.
    pub fn copy_to<T: Element>(&self, target: &mut [T]) -> Result<()> {
        let elements = self.as_slice()?;
        let (expected, found) = (elements.len(), target.len());
        ensure!(expected == found, ShapeMismatch, "expected room for {expected} elements, found {found}");
        target.copy_from_slice(elements);
        Ok(())
    }

    /// An owned copy. Like `to_vec`, it leaves a failed allocation to the global allocator.
    pub fn to_tensor(&self) -> Tensor {
        Tensor::filled(self.dtype, self.shape, self.bytes, Vec::new())
    }
}

/// Equal in dtype, shape and every bit, so a NaN equals itself.
impl PartialEq for TensorView<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.dtype, self.shape, self.bytes) == (other.dtype, other.shape, other.bytes)
    }
}

impl fmt::Debug for TensorView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}

impl<'a> From<&'a Tensor> for TensorView<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        tensor.view()
    }
}

/// An owned tensor, for results that must outlive the next run and for data of any dtype.
#[derive(Clone, PartialEq)]
pub struct Tensor {
    dtype: DType,
    shape: Vec<usize>,
    /// Words, for their alignment. The padding after `len` bytes is zero.
    words: Vec<u64>,
    len: usize,
}

impl Tensor {
    /// Copies `elements` into a tensor of that shape.
    ///
    /// # Errors
    /// If the shape does not hold exactly that many elements, or memory runs out.
    pub fn new<T: Element>(shape: &[usize], elements: &[T]) -> Result<Self> {
        Self::from_bytes(T::DTYPE, shape, TensorView::new(shape, elements)?.bytes)
    }

    /// Copies elements that are in this machine's byte order. `bytes` need not be aligned.
    ///
    /// # Errors
    /// If the shape does not hold exactly that many bytes, a `bool` is neither 0 nor 1, or memory
    /// runs out.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Self> {
        let (expected, found) = (byte_count(dtype, shape)?, bytes.len());
        ensure!(expected == found, ShapeMismatch, "{dtype}{shape:?} takes {expected} bytes, found {found}");
        if dtype == DType::Bool
            && let Some(index) = bytes.iter().position(|&byte| byte > 1)
        {
            bail!(TypeMismatch, "expected 0 or 1 for the bool at {index}, found {}", bytes[index]);
        }
        let mut words = Vec::new();
        let reserved = words.try_reserve_exact(found.div_ceil(8));
        ensure!(reserved.is_ok(), OutOfMemory, "cannot allocate {found} bytes for a tensor");
        Ok(Self::filled(dtype, shape, bytes, words))
    }

    fn filled(dtype: DType, shape: &[usize], bytes: &[u8], mut words: Vec<u64>) -> Self {
        words.resize(bytes.len().div_ceil(8), 0);
        words.as_mut_bytes()[..bytes.len()].copy_from_slice(bytes);
        Self { dtype, shape: shape.to_vec(), words, len: bytes.len() }
    }

    /// Borrows the tensor.
    pub fn view(&self) -> TensorView<'_> {
        TensorView::checked(self.dtype, &self.shape, self.as_bytes())
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The dimensions, none for a scalar.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of dimensions.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The product of the dimensions.
    pub fn element_count(&self) -> usize {
        self.view().element_count()
    }

    /// The elements as bytes, in this machine's byte order.
    pub fn as_bytes(&self) -> &[u8] {
        &self.words.as_bytes()[..self.len]
    }

    /// The elements, without a copy.
    ///
    /// # Errors
    /// As for [`TensorView::as_slice`].
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.view().as_slice()
    }

    /// Copies the elements into `target`.
    ///
    /// # Errors
    /// As for [`TensorView::copy_to`].
    pub fn copy_to<T: Element>(&self, target: &mut [T]) -> Result<()> {
        self.view().copy_to(target)
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}

/// The bytes that a tensor takes. Every dimension of a shape that passes also fits an `i64`.
#[inline]
pub(crate) fn byte_count(dtype: DType, shape: &[usize]) -> Result<usize> {
    limits::check("the rank", shape.len() as u64, limits::RANK)?;
    let bytes = dtype.raw().byte_count(shape.iter().map(|&dim| i64::try_from(dim).unwrap_or(-1)));
    bytes.ok_or_else(|| error!(LimitExceeded, "{dtype}{shape:?} is larger than the address space"))
}
