//! Machine code for one lane of a program of formulas, which has no width for vectors to use.
//!
//! The instructions are followed symbolically, with values in place of memory, so the code does the same arithmetic
//! in the same order and gives the same bits. What is not plain arithmetic is handed back to the interpreter.

use std::collections::HashMap;

use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlags, SigRef, Type, Value, types};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};

use super::{Frame, interpret};
use crate::Real;
use crate::cpu::instruction::{Instruction, Map, Place, ScalarOp, VectorOp};

/// A longer program would take long to compile, and would not stay in the instruction cache.
const MOST_INSTRUCTIONS: usize = 10_000;

type Entry = unsafe extern "C" fn(weights: *const u8, scratch: *mut u8, frame: *const u8);

pub struct Native {
    module: Option<JITModule>,
    entry: Entry,
}

// SAFETY: the module is only touched again to free it, and the code that it owns keeps no state.
unsafe impl Sync for Native {}

impl Drop for Native {
    fn drop(&mut self) {
        // SAFETY: `entry` goes with this value, so the code is not called again.
        self.module.take().into_iter().for_each(|module| unsafe { module.free_memory() });
    }
}

unsafe extern "C" fn hand_back<T: Real>(instruction: *const Instruction, frame: *const Frame<T>) {
    // SAFETY: the code passes on the frame that it was given, and an instruction of the program that it was made from.
    unsafe { interpret(std::slice::from_ref(&*instruction), &*frame) }
}

impl Native {
    /// `outputs` are the first lane's. The instructions must stay where they are for as long as the code is run.
    pub fn compile<T: Real>(instructions: &[Instruction], outputs: impl Iterator<Item = Place>) -> Option<Self> {
        if instructions.len() > MOST_INSTRUCTIONS || !cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
            return None;
        }
        let flags = [("enable_verifier", "false")];
        let mut module = JITModule::new(JITBuilder::with_flags(&flags, default_libcall_names()).ok()?);
        let (mut context, mut variables, mut callback) =
            (module.make_context(), FunctionBuilderContext::new(), module.make_signature());
        context.func.signature.params = vec![AbiParam::new(types::I64); 3];
        callback.params = vec![AbiParam::new(types::I64); 2];
        let id = module.declare_anonymous_function(&context.func.signature).ok()?;
        let mut builder = FunctionBuilder::new(&mut context.func, &mut variables);
        let block = builder.create_block();
        builder.append_block_params_for_function_params(block);
        builder.switch_to_block(block);
        let mut writer = Writer {
            arguments: builder.block_params(block).to_vec(),
            callback: (builder.import_signature(callback), hand_back::<T> as *const () as i64),
            builder,
            number: if size_of::<T>() == 4 { types::F32 } else { types::F64 },
            values: HashMap::new(),
        };
        instructions.iter().try_for_each(|instruction| writer.follow(instruction))?;
        outputs.for_each(|place| writer.flush(place));
        writer.builder.ins().return_(&[]);
        writer.builder.seal_all_blocks();
        writer.builder.finalize();
        module.define_function(id, &mut context).ok()?;
        module.finalize_definitions().ok()?;
        // SAFETY: the function was declared with this signature, in the platform's own convention.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(id)) };
        Some(Native { module: Some(module), entry })
    }

    /// The frame must be one that the instructions could be interpreted in.
    pub(super) unsafe fn run<T>(&self, frame: &Frame<T>) {
        // SAFETY: the code touches only addresses that the instructions do.
        unsafe { (self.entry)(frame.bases[0].cast(), frame.bases[1].cast(), std::ptr::from_ref(frame).cast()) }
    }
}

struct Writer<'f> {
    builder: FunctionBuilder<'f>,
    /// The weights, the scratch and the frame.
    arguments: Vec<Value>,
    callback: (SigRef, i64),
    number: Type,
    /// What each address would hold, and whether it does.
    values: HashMap<(usize, usize), (Value, bool)>,
}

fn key(place: Place) -> (usize, usize) {
    (place.space as usize, place.offset)
}

impl Writer<'_> {
    fn address(&self, place: Place) -> (Value, i32) {
        (self.arguments[place.space as usize], (place.offset * self.number.bytes() as usize) as i32)
    }

    /// A value in memory is loaded anew at each use, which costs less than keeping it in a register.
    fn read(&mut self, place: Place) -> Value {
        let (base, offset) = self.address(place);
        match self.values.get(&key(place)) {
            Some(&(value, _)) => value,
            None => self.builder.ins().load(self.number, MemFlags::trusted(), base, offset),
        }
    }

    fn flush(&mut self, place: Place) {
        let (base, offset) = self.address(place);
        if let Some((value, is_stored @ false)) = self.values.get_mut(&key(place)) {
            self.builder.ins().store(MemFlags::trusted(), *value, base, offset);
            *is_stored = true;
        }
    }

    fn constant(&mut self, value: f32) -> Value {
        if self.number == types::F32 {
            self.builder.ins().f32const(value)
        } else {
            self.builder.ins().f64const(f64::from(value))
        }
    }

    /// Gives nothing for a program with dense layers, which are vectorised over their width already.
    fn follow(&mut self, instruction: &Instruction) -> Option<()> {
        match instruction {
            Instruction::Vectors(VectorOp::Map(Map::Exp | Map::Tanh), loops)
            | Instruction::Scalars(ScalarOp::Unary(_) | ScalarOp::Pow, loops) => {
                self.hand_back(instruction, loops.points(1).flatten().collect());
            }
            Instruction::Vectors(_, loops) | Instruction::Scalars(ScalarOp::Copy, loops) => {
                for [out, a, b, c] in loops.points(1) {
                    let value = match *instruction {
                        Instruction::Vectors(VectorOp::Map(function), _) => self.map(function, [a, b, c]),
                        Instruction::Vectors(VectorOp::Contract { depth, steps }, _) => {
                            let first = self.map(Map::Mul, [a, b, c]);
                            (1..depth).fold(first, |sum, k| {
                                let [a, b] = [self.read(a.plus(k * steps[0])), self.read(b.plus(k * steps[1]))];
                                self.builder.ins().fma(a, b, sum)
                            })
                        }
                        _ => self.read(a),
                    };
                    self.values.insert(key(out), (value, false));
                }
            }
            Instruction::Linear(_, system) => {
                let elements = system.operands.iter().zip(system.shapes).flat_map(|(access, shape)| {
                    (0..shape.size()).map(move |at| {
                        access.place.plus(at / shape.cols * access.steps[0] + at % shape.cols * access.steps[1])
                    })
                });
                self.hand_back(instruction, elements.collect());
            }
            Instruction::Scalars(ScalarOp::Splat, _) | Instruction::Gemm(_) | Instruction::Line(_) => return None,
        }
        Some(())
    }

    fn hand_back(&mut self, instruction: &Instruction, touched: Vec<Place>) {
        for place in touched {
            self.flush(place);
            self.values.remove(&key(place));
        }
        let [callee, instruction] = [self.callback.1, std::ptr::from_ref(instruction) as i64]
            .map(|address| self.builder.ins().iconst(types::I64, address));
        self.builder.ins().call_indirect(self.callback.0, callee, &[instruction, self.arguments[2]]);
    }

    fn map(&mut self, function: Map, operands: [Place; 3]) -> Value {
        // Whatever a function does not use is dropped when the code is generated.
        let ([a, b, c], [zero, one, minus_one]) =
            (operands.map(|place| self.read(place)), [0.0, 1.0, -1.0].map(|x| self.constant(x)));
        let builder = &mut self.builder;
        let mut choose = |test, [left, right, then, otherwise]: [Value; 4]| {
            let holds = builder.ins().fcmp(test, left, right);
            builder.ins().select(holds, then, otherwise)
        };
        let less_product = |builder: &mut FunctionBuilder<'_>, [a, b, c]: [Value; 3]| {
            let negated = builder.ins().fneg(a);
            builder.ins().fma(negated, b, c)
        };
        match function {
            Map::Sign => {
                let rest = choose(FloatCC::LessThan, [a, zero, minus_one, a]);
                choose(FloatCC::GreaterThan, [a, zero, one, rest])
            }
            Map::Less => choose(FloatCC::LessThan, [a, b, one, zero]),
            Map::Select => choose(FloatCC::Equal, [a, zero, c, b]),
            Map::Copy => a,
            Map::Neg => builder.ins().fneg(a),
            Map::Abs => builder.ins().fabs(a),
            Map::Sqrt => builder.ins().sqrt(a),
            Map::Add => builder.ins().fadd(a, b),
            Map::Sub => builder.ins().fsub(a, b),
            Map::Mul => builder.ins().fmul(a, b),
            Map::Div => builder.ins().fdiv(a, b),
            Map::MulAdd => builder.ins().fma(a, b, c),
            Map::MulSubFrom => less_product(builder, [a, b, c]),
            Map::OneMinusSquare => less_product(builder, [a, a, one]),
            Map::Damp => {
                let slope = less_product(builder, [b, b, one]);
                builder.ins().fmul(a, slope)
            }
            Map::Exp | Map::Tanh => unreachable!("these are handed back"),
        }
    }
}
