//! Bytecode that no compiler would emit: what is refused at open, and what fails in a run.

use dlr::ErrorKind::*;
use dlr::{Artifact, DType, Model, Tensor};
use dlr_testkit::assembler::{Executable, new_tensor};
use dlr_testkit::{expect_error, fixture};

use crate::custom::{load, open};

/// A program that has the kernel of `add` and a constant that suits it.
fn with_add(code: Vec<Vec<i64>>) -> Executable {
    let artifact = Artifact::open(fixture("add")).unwrap();
    let constant = Tensor::new(&[2, 3], &[1.0_f32; 6]).unwrap();
    Executable::with_main(&["x"], code).kernel(artifact.kernels()[0].name()).constant(constant)
}

#[test]
fn every_index_is_verified_at_open() {
    for (instruction, words) in [
        (vec![0, 64, 1], "register 64"),
        (vec![0, 0, -1], "found -1"),
        (vec![20, 99], "register 99"),
        (vec![12, 2], "instruction 2"),
        (vec![12, -1], "found -1"),
        (vec![10, 0, 0, 0, 1], "leads to itself"),
        (vec![11, 1, 0, 1], "constant 1"),
        (vec![2, 1, 0, 1], "function 1"),
        (vec![2, 0, 2, 1, 0, 0], "expected 1 arguments, found 2"),
        (vec![8, 0, 2, 1, 0, 0], "at most 1 captured"),
        (vec![4, 1, 1, 0, 0], "kernel 1"),
        (vec![4, 0, 1, 2, 0], "at most 1 outputs"),
        (vec![4, 0, 3, 0, 0], "no opcode 4 with 4 fields"),
        (vec![19, 0, 0, 3, 1], "device 3"),
        (vec![5, 0, 0, 2, 32, 1, 1, 1, -4], "not a possible tensor"),
        (vec![21], "no opcode 21"),
    ] {
        expect_error(open(&with_add(vec![instruction, vec![1, 0]])), InvalidModel, &["<executable>", words]);
    }
    expect_error(open(&with_add(vec![vec![0, 0, 1]])), InvalidModel, &["instruction 1"]);
    expect_error(
        open(&Executable::default().function("other", &[], vec![vec![15]])),
        InvalidModel,
        &["\"main\""],
    );
}

#[test]
fn counts_past_their_limits_are_refused() {
    let mut program = with_add(vec![vec![1, 0]]);
    program.functions[0].registers = 1 << 40;
    expect_error(open(&program), LimitExceeded, &["register count"]);
    expect_error(open(&with_add(new_tensor(DType::U8, &[1; 33], 1))), LimitExceeded, &["rank"]);
}

#[test]
fn a_run_checks_what_cannot_be_known_at_open() {
    let storage = |bytes| vec![16, 0, 64, 1, 8, 1, 0, 1, 1, bytes];
    let tensor_at = |offset| [vec![14, offset, 2], vec![5, 1, 2, 2, 32, 1, 2, 3, 2, 3]];
    let reshape_to = |len| [vec![14, len, 2], vec![18, 0, 2, 3]];
    let failures: Vec<(Vec<Vec<i64>>, _, _)> = vec![
        ([&[storage(23)], &tensor_at(0)[..]].concat(), Execution, "does not fit its storage of 23 bytes"),
        ([&[storage(80)], &tensor_at(64)[..]].concat(), Execution, "at offset 64 does not fit"),
        ([&[storage(80)], &tensor_at(-64)[..]].concat(), Execution, "does not fit"),
        ([&[storage(80)], &tensor_at(4)[..]].concat(), Execution, "steps of 64"),
        (reshape_to(7).into(), Execution, "does not fit"),
        (reshape_to(-1).into(), Execution, "not a possible tensor"),
        (vec![vec![11, 0, 0, 1], vec![4, 0, 3, 1, 0, 0, 1]], Execution, "write to a constant"),
        (
            vec![
                vec![11, 0, 0, 1],
                vec![17, 1, 2],
                vec![18, 1, 2, 3],
                vec![7, 0, 1, 4, 3],
                vec![4, 0, 3, 1, 0, 0, 4],
            ],
            Execution,
            "write to a constant",
        ),
        (vec![vec![4, 0, 3, 1, 0, 0, 0]], Execution, "write to an input"),
        (vec![vec![4, 0, 2, 0, 0, 0]], Execution, "num_args should be 3"),
        (vec![vec![9, 0, 0, 3]], Execution, "expected a tuple, found a tensor"),
        (vec![vec![7, 0, 1, 1, 0], vec![9, 1, 1, 3]], Execution, "no field 1"),
        (vec![vec![3, 0, 0, 3]], Execution, "expected a closure"),
        (vec![vec![8, 0, 1, 1, 0], vec![3, 1, 1, 3, 0]], Execution, "expected 1 arguments"),
        (vec![vec![0, 5, 3]], Execution, "an empty register"),
        (vec![vec![8, 0, 0, 3]], Unsupported, "closure"),
        (vec![vec![14, -5, 1], vec![16, 1, 64, 1, 8, 1, 0, 0, 3]], Execution, "found -5"),
        (vec![vec![14, 1 << 60, 1], vec![16, 1, 64, 1, 8, 1, 0, 0, 3]], OutOfMemory, "cannot allocate"),
        (vec![vec![2, 0, 1, 1, 0], vec![7, 0, 1, 3, 1]], LimitExceeded, "depth of calls"),
        (
            [vec![vec![7, 0, 0, 3]], vec![vec![7, 0, 2, 3, 3, 3]; 60]].concat(),
            LimitExceeded,
            "values in the result",
        ),
    ];
    for (code, kind, words) in failures {
        let mut model = load(&with_add([code, vec![vec![1, 3]]].concat()));
        model.set_input("x", &[2, 3], &[2.0_f32; 6]).unwrap();
        for _ in 0..2 {
            expect_error(model.run(), kind, &[words]);
        }
    }
}

#[test]
fn a_register_that_a_backward_jump_reads_again_is_kept() {
    // Adds the constant to x, jumps back once, and adds it to that sum.
    let mut code = vec![vec![14, 0, 20], vec![11, 0, 0, 1]];
    code.extend(new_tensor(DType::F32, &[2, 3], 2));
    code.extend([
        vec![4, 0, 3, 1, 0, 1, 2],
        vec![0, 2, 0],
        vec![14, 1, 21],
        vec![10, 20, 21, 3, 1],
        vec![14, 1, 20],
        vec![12, -8],
        vec![1, 0],
    ]);
    let mut model = load(&with_add(code));
    model.set_input("x", &[2, 3], &[2.0_f32; 6]).unwrap();
    assert_eq!(model.run().unwrap().slice::<f32>(0).unwrap(), [4.0; 6]);
}

#[test]
fn deep_recursion_and_long_lists_need_no_stack() {
    const LENGTH: i64 = 100_000;
    let small_stack = std::thread::Builder::new().stack_size(256 << 10);
    let sums = small_stack.spawn(|| {
        ["recursion", "list"].map(|name| {
            let mut model = Model::load(fixture(name)).unwrap();
            model.set_input(0, &[], &[LENGTH as i32]).unwrap();
            model.run().unwrap().slice::<i64>(0).unwrap()[0]
        })
    });
    assert_eq!(sums.unwrap().join().unwrap(), [LENGTH * (LENGTH + 1) / 2; 2]);
}

/// Most of these fail at once, so each instruction is dropped again if it fails the program.
#[test]
fn random_programs_end_in_a_result_or_an_error_and_return_their_memory() {
    let mut random = fastrand::Rng::with_seed(11);
    let mut longest = 0;
    let library = std::fs::read(fixture("add").join("compiled.so")).unwrap();
    let template = with_add(Vec::new());
    let loader = Model::builder().cpu_check(false).memory_limit(1 << 20);
    for _ in 0..12 {
        let mut code = Vec::new();
        for _ in 0..60 {
            let [a, b, c, dst] = [(); 4].map(|()| random.i64(0..6));
            code.push(match random.u8(..14) {
                0 => vec![0, a, dst],
                1 => vec![4, 0, 3, 1, a, b, c],
                2 => vec![5, a, b, 2, 32, 1, 2, dst, 2, 3],
                3 => vec![6, a, b, c, 0, 64, 1, dst],
                4 => vec![7, 0, 2, dst, a, b],
                5 => vec![9, a, b % 2, dst],
                6 => vec![10, a, b, 1, 1],
                7 => vec![11, 0, 0, dst],
                8 => vec![13, a, dst],
                9 => vec![14, 64 * (a % 2), dst],
                10 => vec![16, 0, 64, 1, 8, 1, 0, 1, dst, 24 << (2 * a)],
                11 => vec![17, a, dst],
                12 => vec![18, a, b, dst],
                _ => vec![19, a, 0, 0, dst],
            });
            let mut program = template.clone();
            program.functions[0].code = [code.clone(), vec![vec![1, dst]]].concat();
            let artifact = Artifact::builder()
                .library_bytes(&library)
                .executable_bytes(&program.to_bytes())
                .open()
                .unwrap();
            let mut model = loader.clone().allocator(dlr::Allocator::Naive).load(&artifact).unwrap();
            model.set_input("x", &[2, 3], &[2.0_f32; 6]).unwrap();
            let mut run =
                || model.run().map(|outputs| outputs.iter().map(|it| it.to_tensor()).collect::<Vec<_>>());
            match (run(), run()) {
                (Ok(first), Ok(second)) => assert_eq!(first, second),
                (Err(error), Err(_)) if error.to_string().starts_with("output") => {}
                (Err(_), Err(_)) => drop(code.pop()),
                differing => panic!("{code:?} gave {differing:?}"),
            }
            model.release_memory();
            assert_eq!(model.memory().unwrap().held_bytes(), 24);
        }
        longest = longest.max(code.len());
    }
    assert!(longest > 25);
}
