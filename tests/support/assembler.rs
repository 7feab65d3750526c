//! Writing VM executables by hand, for programs that no compiler would emit.

use dlr::{DType, Tensor};

/// An opcode and its fields, as TVM stores them.
pub type Instruction = Vec<i64>;

/// One function of an [`Executable`].
#[derive(Clone, Debug, Default)]
pub struct Function {
    /// The entry point is `main`.
    pub name: String,
    /// They arrive in the first registers.
    pub params: Vec<String>,
    /// How many the function claims to have.
    pub registers: u64,
    /// Jumps are relative.
    pub code: Vec<Instruction>,
}

/// An executable in layout G6.
#[derive(Clone, Debug, Default)]
pub struct Executable {
    /// DLPack device types besides the host CPU.
    pub devices: Vec<i32>,
    /// In the order of their indexes.
    pub constants: Vec<Tensor>,
    /// Symbols in the library.
    pub kernels: Vec<String>,
    /// In the order of their indexes.
    pub functions: Vec<Function>,
}

impl Executable {
    /// A program of just `main`, with 64 registers.
    pub fn with_main(params: &[&str], code: Vec<Instruction>) -> Self {
        Self::default().function("main", params, code)
    }

    /// Adds a function with 64 registers.
    pub fn function(mut self, name: &str, params: &[&str], code: Vec<Instruction>) -> Self {
        let params = params.iter().map(|&param| param.into()).collect();
        self.functions.push(Function { name: name.into(), params, registers: 64, code });
        self
    }

    /// Adds a kernel.
    pub fn kernel(mut self, name: &str) -> Self {
        self.kernels.push(name.into());
        self
    }

    /// Adds a constant.
    pub fn constant(mut self, tensor: Tensor) -> Self {
        self.constants.push(tensor);
        self
    }

    /// The contents of `code.ro`.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Writer::default();
        out.word(0xD225_DE2F_4214_151D).text("0.19.0");
        out.list(&[&[1], &self.devices[..]].concat(), |out, &device| _ = out.word(device as u64).text(""));
        out.0.extend(0_i32.to_le_bytes());
        out.list(&self.functions, |out, function| _ = out.text(&function.name));
        out.list(&self.constants, |out, tensor| {
            out.0.extend(0_u32.to_le_bytes());
            out.tensor(tensor);
        });
        out.list(&self.constants, |out, _| _ = out.word(0));
        out.list(&self.kernels, |out, name| _ = out.text(name)).word(0);
        out.list(&self.functions, |out, Function { name, params, registers, code }| {
            out.word(3).text(name).text(&registers.to_string()).text(&code.len().to_string());
            out.list(params, |out, param| _ = out.text(param)).list(params, |out, _| _ = out.word(0));
            for words in code {
                let hash = words[1..].iter().fold(words[0] as u64, |hash, &field| {
                    hash ^ (field as u64)
                        .wrapping_add(0x9e37_79b9)
                        .wrapping_add(hash << 6)
                        .wrapping_add(hash >> 2)
                });
                out.list(&[&[hash as i64], &words[..]].concat(), |out, &word| _ = out.word(word as u64));
            }
        });
        out.0
    }
}

/// The contents of a params file.
pub fn params_file(weights: &[(&str, Tensor)]) -> Vec<u8> {
    let mut out = Writer::default();
    out.word(0xF7E5_8D4F_0504_9CB7).word(0);
    out.list(weights, |out, (name, _)| _ = out.text(name))
        .list(weights, |out, (_, tensor)| out.tensor(tensor));
    out.0
}

/// The three fields that stand for a dtype in an instruction.
pub fn dtype_fields(dtype: DType) -> [i64; 3] {
    let code = ["int", "uint", "float", "handle", "bfloat"]
        .iter()
        .position(|family| dtype.name().starts_with(family));
    code.map_or([1, 1, 1], |code| [code as i64, 8 * dtype.size() as i64, 1])
}

/// Instructions that leave a new tensor in register `dst`. They use the two after it as well.
pub fn new_tensor(dtype: DType, shape: &[usize], dst: i64) -> Vec<Instruction> {
    let fields = dtype_fields(dtype);
    let dims = shape.iter().map(|&dim| dim as i64).collect::<Vec<_>>();
    let bytes = dims.iter().product::<i64>() * dtype.size() as i64;
    vec![
        vec![16, 0, 64, 1, 8, 1, 0, 1, dst + 1, bytes],
        vec![14, 0, dst + 2],
        [&[5, dst + 1, dst + 2], &fields[..], &[dims.len() as i64, dst], &dims[..]].concat(),
    ]
}

#[derive(Default)]
struct Writer(Vec<u8>);

impl Writer {
    fn word(&mut self, word: u64) -> &mut Self {
        self.0.extend(word.to_le_bytes());
        self
    }

    fn text(&mut self, text: &str) -> &mut Self {
        self.word(text.len() as u64).0.extend(text.as_bytes());
        self
    }

    fn list<T>(&mut self, items: &[T], write: impl Fn(&mut Self, &T)) -> &mut Self {
        self.word(items.len() as u64);
        items.iter().for_each(|item| write(self, item));
        self
    }

    fn tensor(&mut self, tensor: &Tensor) {
        let [code, bits, _] = dtype_fields(tensor.dtype());
        self.word(0xDD5E_40F0_96B4_A13F).word(0).word(1).0.extend((tensor.rank() as u32).to_le_bytes());
        self.0.extend([code as u8, bits as u8, 1, 0]);
        tensor.shape().iter().for_each(|&dim| _ = self.word(dim as u64));
        self.word(tensor.as_bytes().len() as u64).0.extend(tensor.as_bytes());
    }
}
