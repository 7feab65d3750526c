//! What is known of a value before any run.

use std::rc::Rc;

use super::builtin::Size;
use crate::value::RawType;

/// Tuples that share fields can spell out to any size, so a larger or deeper one counts as unknown.
const MOST_NODES: usize = 1 << 16;
const MOST_DEPTH: usize = 32;

/// `None` for an unknown rank, and inside for an unknown size.
pub(super) type Dims = Option<Rc<[Option<Size>]>>;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Form {
    /// Of a register that nothing has written, or of a call that has not been seen to return.
    Absent,
    Tensor {
        dtype: Option<RawType>,
        dims: Dims,
    },
    Shape(Dims),
    Scalar(Option<RawType>),
    Tuple {
        fields: Rc<[Form]>,
        nodes: usize,
        depth: usize,
    },
    Function(u32),
    Unknown,
}

impl Form {
    pub const ANY_TENSOR: Self = Self::Tensor { dtype: None, dims: None };

    pub fn tensor(dtype: RawType, dims: impl IntoIterator<Item = Option<Size>>) -> Self {
        Self::Tensor { dtype: Some(dtype), dims: Some(dims.into_iter().collect()) }
    }

    pub fn tuple(fields: impl IntoIterator<Item = Self>) -> Self {
        let fields: Rc<[_]> = fields.into_iter().collect();
        let nodes = fields.iter().map(Self::nodes).fold(1, usize::saturating_add);
        let depths =
            fields.iter().map(|field| if let Self::Tuple { depth, .. } = field { *depth } else { 0 });
        let depth = depths.max().unwrap_or(0) + 1;
        if nodes > MOST_NODES || depth > MOST_DEPTH {
            Self::Unknown
        } else {
            Self::Tuple { fields, nodes, depth }
        }
    }

    /// What it costs to walk through.
    pub fn nodes(&self) -> usize {
        match self {
            Self::Tuple { nodes, .. } => *nodes,
            Self::Tensor { dims: Some(dims), .. } | Self::Shape(Some(dims)) => 1 + dims.len(),
            _ => 1,
        }
    }

    pub fn dims(&self) -> Dims {
        if let Self::Tensor { dims, .. } | Self::Shape(dims) = self { dims.clone() } else { None }
    }

    pub fn dtype(&self) -> Option<RawType> {
        if let Self::Tensor { dtype, .. } = self { *dtype } else { None }
    }

    /// What holds of a value that is one or the other.
    pub fn or(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Absent, either) | (either, Self::Absent) => either.clone(),
            (Self::Tensor { .. }, Self::Tensor { .. }) => Self::Tensor {
                dtype: if_equal(self.dtype(), other.dtype()),
                dims: shared_dims(self.dims(), other.dims()),
            },
            (Self::Shape(_), Self::Shape(_)) => Self::Shape(shared_dims(self.dims(), other.dims())),
            (Self::Scalar(ours), Self::Scalar(theirs)) => Self::Scalar(if_equal(*ours, *theirs)),
            (Self::Tuple { fields: ours, .. }, Self::Tuple { fields: theirs, .. })
                if ours.len() == theirs.len() =>
            {
                Self::tuple(ours.iter().zip(theirs.iter()).map(|(ours, theirs)| ours.or(theirs)))
            }
            (Self::Function(ours), Self::Function(theirs)) if ours == theirs => self.clone(),
            _ => Self::Unknown,
        }
    }

    /// What holds of it once `check`, which has no tuple in it, is known to as well.
    pub fn and(&self, check: Self) -> Self {
        let dims = match (self.dims(), check.dims()) {
            (Some(ours), Some(theirs)) if ours.len() == theirs.len() => {
                Some(ours.iter().zip(theirs.iter()).map(|(ours, theirs)| ours.or(*theirs)).collect())
            }
            (ours, theirs) => ours.or(theirs),
        };
        match (self, check) {
            (Self::Tensor { dtype, .. }, check) => Self::Tensor { dtype: dtype.or(check.dtype()), dims },
            (Self::Shape(_), _) => Self::Shape(dims),
            (Self::Unknown, check) => check,
            _ => self.clone(),
        }
    }

    /// As a caller sees it, whose slots are other ones.
    pub fn without_slots(&self) -> Self {
        let fixed = |size: &Option<Size>| size.filter(|size| matches!(size, Size::Fixed(_)));
        let dims = self.dims().map(|dims| dims.iter().map(fixed).collect());
        match self {
            Self::Tensor { dtype, .. } => Self::Tensor { dtype: *dtype, dims },
            Self::Shape(_) => Self::Shape(dims),
            Self::Tuple { fields, .. } => Self::tuple(fields.iter().map(Self::without_slots)),
            _ => self.clone(),
        }
    }
}

fn if_equal<T: PartialEq>(ours: Option<T>, theirs: Option<T>) -> Option<T> {
    ours.filter(|ours| Some(ours) == theirs.as_ref())
}

fn shared_dims(ours: Dims, theirs: Dims) -> Dims {
    let (ours, theirs) = ours.zip(theirs).filter(|(ours, theirs)| ours.len() == theirs.len())?;
    Some(ours.iter().zip(theirs.iter()).map(|(ours, theirs)| if_equal(*ours, *theirs)).collect())
}
