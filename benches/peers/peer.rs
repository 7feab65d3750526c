//! The runtimes that are compared.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Peer {
    Builtin,
    /// The built-in runtime in a worker process.
    Isolated,
    /// The built-in runtime with the naive allocator.
    Naive,
    Tvm,
    /// TVM with its own naive allocator.
    TvmNaive,
    /// TVM, told to put its threads to sleep as soon as they have no work.
    TvmWithoutSpinning,
    /// The Relax VM of Apache's newest wheel.
    TvmRelax,
    Libdlr,
    Onnxruntime,
    OpenVino,
    /// LiteRT, with the kernels of XNNPACK.
    LiteRt,
    OneFork,
    TwoForks,
}

impl Peer {
    pub const ALL: [Self; 13] = [
        Self::Builtin,
        Self::Isolated,
        Self::Naive,
        Self::Tvm,
        Self::TvmNaive,
        Self::TvmWithoutSpinning,
        Self::TvmRelax,
        Self::Libdlr,
        Self::Onnxruntime,
        Self::OpenVino,
        Self::LiteRt,
        Self::OneFork,
        Self::TwoForks,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Builtin => "dlr",
            Self::Isolated => "dlr, isolated",
            Self::Naive => "dlr, naive",
            Self::Tvm => "TVM 0.19",
            Self::TvmNaive => "TVM 0.19, naive",
            Self::TvmWithoutSpinning => "TVM 0.19, no spin",
            Self::TvmRelax => "TVM 0.27",
            Self::Libdlr => "libdlr 1.6",
            Self::Onnxruntime => "onnxruntime",
            Self::OpenVino => "OpenVINO",
            Self::LiteRt => "LiteRT",
            Self::OneFork => "One fork",
            Self::TwoForks => "Two forks",
        }
    }
}
