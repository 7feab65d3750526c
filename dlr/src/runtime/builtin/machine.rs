//! The interpreter. Its call frames are on the heap, since the depth of recursion depends on a
//! program's data.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Instant;

use zerocopy::IntoBytes;

use super::heap::{Heap, Id, Kind, Owner};
use super::kernel_call::{KernelCaller, Scalar};
use super::module::Module;
use super::program::{Callee, Op, Operand, Shape, Size, Slot, UnprovenArgument};
use super::scalars::Dims;
use super::write_detection::WatchedCall;
use crate::engine::{KernelCall, RunControl};
use crate::format::device::Location;
use crate::host::{Budget, Context, GpuSession, Reservation};
use crate::value::{DType, Result, bail, ensure, error, limits};

/// The tables of a run, which are kept for the next.
pub(super) struct Stack {
    /// The registers of every call in progress. Each holds a reference.
    registers: Vec<Id>,
    callers: Vec<Caller>,
    kernel_caller: KernelCaller,
    dims: Dims,
    table_memory: Reservation,
}

struct Caller {
    resume_at: usize,
    base: u32,
    dst: Slot,
}

impl Stack {
    pub fn new(budget: &Arc<Budget>) -> Self {
        Self {
            registers: Vec::new(),
            callers: Vec::new(),
            kernel_caller: KernelCaller::default(),
            dims: Dims::default(),
            table_memory: Reservation::new(budget),
        }
    }

    #[inline]
    pub fn reset(&mut self) {
        self.registers.clear();
        self.callers.clear();
    }

    /// Takes over a reference, as the next argument of the next call.
    #[inline]
    pub fn push(&mut self, value: Id) -> Result<()> {
        self.table_memory.push(&mut self.registers, value)
    }
}

pub(super) struct Machine<'a, 'o> {
    pub module: &'a Module,
    pub heap: &'a mut Heap,
    pub stack: &'a mut Stack,
    pub context: &'a mut Context,
    pub control: &'a mut RunControl<'o>,
}

impl Machine<'_, '_> {
    /// Calls the entry that the run wants with the arguments on the stack. After an error, everything must be reset.
    pub fn run(mut self) -> Result<Id> {
        let program = &self.module.program;
        let entry = self.module.appending_entry.filter(|_| self.control.appends).unwrap_or(program.main);
        let mut position = self.enter(entry, 0, self.stack.registers.len())?;
        let outcome = match self.control.interrupt.is_some() || self.control.calls.is_some() {
            true => self.interpret::<true>(&mut position, Some(Instant::now())),
            false => self.interpret::<false>(&mut position, None),
        };
        outcome.map_err(|error| match program.code[position] {
            Op::Kernel { kernel, .. } | Op::RelaxKernel { kernel, .. } => {
                error.within(format_args!("kernel {:?}", self.module.kernels[kernel as usize].1))
            }
            _ => {
                let function = program.functions.partition_point(|function| function.entry <= position) - 1;
                error.within(format_args!("function {:?}", program.functions[function].name))
            }
        })
    }

    /// The interpreter's loop. Unless `CONTROLLED` is set, it is compiled without any code for
    /// cancelling or profiling.
    fn interpret<const CONTROLLED: bool>(
        &mut self,
        position: &mut usize,
        started: Option<Instant>,
    ) -> Result<Id> {
        let code = &self.module.program.code[..];
        let mut next = *position;
        let mut base = 0;
        loop {
            let op = &code[next];
            *position = next;
            next += 1;
            if CONTROLLED
                && let Some(interrupt) = &self.control.interrupt
                && op.is_stopping_point()
            {
                interrupt.check()?;
            }
            let heap = &mut *self.heap;
            let stack = &mut *self.stack;
            let frame = &stack.registers[base..];
            let read = |operand| read(frame, operand);
            let (value, dst) = match *op {
                Op::Release(ref slots) => {
                    slots.iter().for_each(|&slot| self.store(base, slot, Id::NOTHING));
                    continue;
                }
                Op::Kernel { kernel, ref args, outputs } => {
                    let args = args.iter().map(|&arg| read(arg));
                    let entry = self.module.kernels[kernel as usize].0;
                    if stack.kernel_caller.prepare(
                        entry,
                        heap,
                        args,
                        outputs as usize,
                        &mut stack.table_memory,
                    )? {
                        self.call_kernel(kernel, started.filter(|_| CONTROLLED))?;
                    }
                    continue;
                }
                Op::RelaxKernel { kernel, ref args, ref unproven, dst } => {
                    let started = started.filter(|_| CONTROLLED);
                    let observed_writes = &self.module.observed_writes;
                    let result = if unproven.iter().any(|&it| observed_writes.needs_copy(it, frame, heap)) {
                        self.call_with_write_detection(kernel, args, unproven, base, started)?
                    } else {
                        self.call_relax_kernel(kernel, args, base, started)?
                    };
                    let Some(dst) = dst else { continue };
                    (result.map_or(Ok(Id::NOTHING), |(dtype, bits)| self.heap.scalar(dtype, bits))?, dst)
                }
                #[cfg(feature = "relax")]
                Op::Builtin { ref builtin, ref args, dst } => {
                    let pool = self.context.pool();
                    let value = super::relax::execute(
                        builtin,
                        |index| read(args[index]),
                        heap,
                        &mut stack.dims,
                        pool,
                    )?;
                    let Some(dst) = dst else {
                        heap.release(value, pool);
                        continue;
                    };
                    (value, dst)
                }
                #[cfg(feature = "relax")]
                Op::SizedTensor { dtype, ref sizes, table, location, dst } => {
                    let pool = self.context.pool();
                    (
                        super::relax::new_tensor(
                            dtype,
                            sizes,
                            read(table),
                            location,
                            heap,
                            &mut stack.dims,
                            pool,
                        )?,
                        dst,
                    )
                }
                Op::CopyIfShared(slot) => {
                    let value = frame[slot as usize];
                    if heap.get(value).kind != Kind::Tensor || heap.get(value).owner == Owner::Run {
                        continue;
                    }
                    (heap.copy(value, self.context.pool())?, slot)
                }
                Op::ShareIfUnchanged { slot, original } => {
                    let [copy, shared] = [slot, original].map(|slot| frame[slot as usize]);
                    let is_copy = copy != shared && heap.get(copy).kind == Kind::Tensor;
                    // A copy on the GPU is kept, since comparing it would mean waiting.
                    let is_copy = is_copy && heap.get(copy).location() == Location::Host;
                    if !is_copy || heap.get(copy).bytes() != heap.get(shared).bytes() {
                        continue;
                    }
                    (heap.retain(shared), slot)
                }
                Op::JumpIfZero { condition, otherwise } => {
                    next = if heap.is_true(read(condition), self.context.pool())? { next } else { otherwise };
                    continue;
                }
                Op::Call { callee, ref args, dst } => {
                    let caller = dst.map(|dst| Caller { resume_at: next, base: base as u32, dst });
                    (next, base) = self.call(callee, args, base, caller)?;
                    continue;
                }
                Op::Return(result) => {
                    let value = heap.retain(read(result));
                    let top = stack.registers.len();
                    self.empty(base..top);
                    self.stack.registers.truncate(base);
                    let Some(caller) = self.stack.callers.pop() else { return Ok(value) };
                    next = caller.resume_at;
                    base = caller.base as usize;
                    (value, caller.dst)
                }
                Op::Branch { test, target, then, otherwise } => {
                    let pool = self.context.pool();
                    let is_equal =
                        heap.integer(read(test), pool)? as i32 == heap.integer(read(target), pool)? as i32;
                    next = if is_equal { then } else { otherwise };
                    continue;
                }
                Op::Jump(target) => {
                    next = target;
                    continue;
                }
                Op::Fatal => bail!(Execution, "it reached a Fatal instruction: no arm of a match applied"),
                Op::Move { source, dst } => (heap.retain(read(source)), dst),
                Op::NewTensor { dtype, ref shape, bytes, dst } => {
                    (heap.tensor(dtype, shape, bytes, self.context.pool())?, dst)
                }
                Op::ReusedTensor { dtype, ref shape, bytes, site, dst } => match heap.take_spare(site) {
                    Some(spare) => (spare, dst),
                    None => (heap.tensor_at(site, dtype, shape, bytes as usize, self.context.pool())?, dst),
                },
                Op::NewGpuTensor { dtype, ref shape, bytes, dst } => {
                    (heap.gpu_tensor(dtype, shape, bytes, self.context.pool())?, dst)
                }
                Op::Storage { size, location, dst } => {
                    let pool = self.context.pool();
                    let len = match size {
                        Size::Bytes(len) => len,
                        Size::In(size) => storage_size(heap.integer(read(size), pool)?)?,
                    };
                    (heap.storage_in(location, len, pool)?, dst)
                }
                Op::View { storage, offset, dtype, ref shape, dst } => {
                    let pool = self.context.pool();
                    let shape: &[i64] = match *shape {
                        Shape::Dims(ref dims) => dims,
                        Shape::In(shape) => {
                            heap.dims(read(shape), &mut stack.dims, pool).map(|()| &*stack.dims)?
                        }
                    };
                    (heap.view(read(storage), heap.integer(read(offset), pool)?, dtype, shape, pool)?, dst)
                }
                Op::Reshape { tensor, shape, dst } => {
                    let dtype = heap.expect(read(tensor), Kind::Tensor)?.dtype();
                    heap.dims(read(shape), &mut stack.dims, self.context.pool())?;
                    (heap.view(read(tensor), 0, dtype, &stack.dims, self.context.pool())?, dst)
                }
                Op::ShapeOf { tensor, dst } => {
                    stack.dims.set(heap.expect(read(tensor), Kind::Tensor)?.shape());
                    (heap.vector(DType::I64, stack.dims.as_bytes(), self.context.pool())?, dst)
                }
                Op::Copy { tensor, location, dst } => {
                    (heap.copy_to(read(tensor), location, self.context.pool())?, dst)
                }
                Op::Tuple { tag, ref fields, dst } => {
                    (heap.record(Kind::Tuple, tag as u32, fields.iter().map(|&field| read(field)))?, dst)
                }
                Op::Closure { function, ref captured, dst } => {
                    (heap.record(Kind::Closure, function, captured.iter().map(|&value| read(value)))?, dst)
                }
                Op::Field { tuple, index, dst } => {
                    let fields = heap.expect(read(tuple), Kind::Tuple)?.fields();
                    let Some(&field) = fields.get(index as usize) else {
                        bail!(Execution, "there is no field {index} in a tuple of {}", fields.len());
                    };
                    (heap.retain(field), dst)
                }
                Op::Tag { tuple, dst } => {
                    let tag = heap.expect(read(tuple), Kind::Tuple)?.tag;
                    (heap.vector(DType::I32, tag.as_bytes(), self.context.pool())?, dst)
                }
            };
            self.store(base, dst, value);
        }
    }

    #[inline(always)]
    fn store(&mut self, base: usize, slot: Slot, value: Id) {
        let old = std::mem::replace(&mut self.stack.registers[base + slot as usize], value);
        self.heap.release(old, self.context.pool());
    }

    #[inline(always)]
    fn empty(&mut self, registers: std::ops::Range<usize>) {
        for register in &mut self.stack.registers[registers] {
            self.heap.release(std::mem::replace(register, Id::NOTHING), self.context.pool());
        }
    }

    /// Returns where to go on, and the new frame's base. Without a `caller`, it replaces the current call.
    #[inline(always)]
    fn call(
        &mut self,
        callee: Callee,
        args: &[Operand],
        base: usize,
        caller: Option<Caller>,
    ) -> Result<(usize, usize)> {
        let top = self.stack.registers.len();
        let function = match callee {
            Callee::Function(function) => function,
            Callee::Closure(closure) | Callee::RelaxClosure(closure) => {
                let closure = read(&self.stack.registers[base..], closure);
                self.push_fields(closure, Kind::Closure)?;
                self.heap.get(closure).tag
            }
            Callee::WithFields(function, tuple) => {
                self.push_fields(read(&self.stack.registers[base..], tuple), Kind::Tuple)?;
                function
            }
        };
        for &arg in args {
            self.stack.push(self.heap.retain(read(&self.stack.registers[base..], arg)))?;
        }
        if let Callee::RelaxClosure(_) = callee {
            self.stack.registers[top..].rotate_right(args.len());
        }
        let found = self.stack.registers.len() - top;
        let base = match caller {
            Some(caller) => {
                limits::check("the depth of calls", self.stack.callers.len() as u64 + 1, limits::CALL_DEPTH)?;
                self.stack.table_memory.push(&mut self.stack.callers, caller)?;
                top
            }
            None => {
                // The arguments move down into the emptied frame, and leave empty registers behind.
                self.empty(base..top);
                (0..found).for_each(|index| self.stack.registers.swap(base + index, top + index));
                base
            }
        };
        Ok((self.enter(function, base, found)?, base))
    }

    /// Passes the fields of `record`, which must be of that `kind`, as the next arguments.
    #[inline(always)]
    fn push_fields(&mut self, record: Id, kind: Kind) -> Result<()> {
        for index in 0..self.heap.expect(record, kind)?.fields().len() {
            self.stack.push(self.heap.retain(self.heap.get(record).fields()[index]))?;
        }
        Ok(())
    }

    /// Completes the frame whose `found` arguments start at `base`, and returns the function's entry. Any
    /// registers after them must be empty.
    #[inline(always)]
    fn enter(&mut self, function: u32, base: usize, found: usize) -> Result<usize> {
        let function = &self.module.program.functions[function as usize];
        let stack = &mut *self.stack;
        let expected = function.params;
        ensure!(
            expected == found,
            Execution,
            "expected {expected} arguments for {:?}, found {found}",
            function.name
        );
        limits::check(
            "the number of live registers",
            (base + function.slots) as u64,
            limits::LIVE_REGISTERS,
        )?;
        let missing = (base + function.slots).saturating_sub(stack.registers.len());
        stack.table_memory.reserve(&mut stack.registers, missing)?;
        stack.registers.resize(base + function.slots, Id::NOTHING);
        Ok(function.entry)
    }

    /// Calls a Relax kernel with copies in place of the weights that it is not known to leave alone.
    #[cold]
    fn call_with_write_detection(
        &mut self,
        kernel: u32,
        args: &[Operand],
        unproven: &[UnprovenArgument],
        base: usize,
        run_started: Option<Instant>,
    ) -> Result<Option<Scalar>> {
        let frame = &mut self.stack.registers[base..];
        let mut values = args.iter().map(|&arg| self.heap.get(read(frame, arg)));
        let has_work = !values.any(|value| value.kind == Kind::Tensor && value.len() == 0);
        // SAFETY: an error ends the run, after which the session resets the heap.
        let watched_call = unsafe {
            WatchedCall::begin(
                &self.module.observed_writes,
                unproven,
                has_work,
                frame,
                self.heap,
                self.context.pool(),
            )?
        };
        let result = self.call_relax_kernel(kernel, args, base, run_started)?;
        watched_call.finish(&mut self.stack.registers[base..], self.heap, self.context.pool())?;
        Ok(result)
    }

    #[inline(always)]
    fn call_relax_kernel(
        &mut self,
        kernel: u32,
        args: &[Operand],
        base: usize,
        run_started: Option<Instant>,
    ) -> Result<Option<Scalar>> {
        let Stack { registers, kernel_caller, table_memory, .. } = &mut *self.stack;
        let args = args.iter().map(|&arg| read(&registers[base..], arg));
        kernel_caller.prepare_relax(self.module.kernels[kernel as usize].0, self.heap, args, table_memory)?;
        self.call_kernel(kernel, run_started)
    }

    /// Calls a kernel whose arguments are prepared. `run_started` is given if the run may be stopped or is profiled.
    #[inline(always)]
    fn call_kernel(&mut self, kernel: u32, run_started: Option<Instant>) -> Result<Option<Scalar>> {
        let (function, name) = &self.module.kernels[kernel as usize];
        let timing = run_started.zip(self.control.calls.as_deref_mut()).map(|(start, calls)| {
            self.context.pool().gpu().into_iter().for_each(GpuSession::start_timing);
            (start, calls, Instant::now())
        });
        // SAFETY: the module keeps its library loaded, and the arguments were prepared just now.
        let result = unsafe { self.stack.kernel_caller.call(*function, self.context)? };
        if let Some((run_started, calls, started)) = timing {
            let on_host = started.elapsed();
            let on_gpu = self.context.pool().gpu().map_or(Ok(None), GpuSession::stop_timing)?;
            let duration = on_gpu.unwrap_or(on_host);
            calls.try_reserve(1).map_err(|_| error!(OutOfMemory, "the profile has grown too large"))?;
            calls.push(KernelCall { name: Arc::clone(name), start: started - run_started, duration });
        } else if run_started.is_some()
            && let Some(gpu) = self.context.pool().gpu()
        {
            gpu.throttle()?;
        }
        Ok(result)
    }
}

#[inline]
fn read(frame: &[Id], operand: Operand) -> Id {
    match operand {
        Operand::Slot(slot) => frame[slot as usize],
        Operand::Fixed(index) => Id::fixed(index),
    }
}

#[inline]
fn storage_size(size: i64) -> Result<usize> {
    ensure!(size >= 0, Execution, "expected the size of a storage, found {size}");
    usize::try_from(size).map_err(|_| error!(OutOfMemory, "cannot allocate {size} bytes"))
}
