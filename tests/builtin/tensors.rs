//! Tensors and views, apart from any model.

use dlr::ErrorKind::*;
use dlr::{DType, Element, Tensor, TensorView};
use dlr_testkit::expect_error;

#[test]
fn a_vec_is_taken_over_and_changed_in_place() {
    let elements = vec![1.0_f32, 2.0, 3.0, 4.0];
    let address = elements.as_ptr();
    let mut tensor = Tensor::from_vec(&[2, 2], elements).unwrap();
    assert_eq!(tensor.as_slice::<f32>().unwrap().as_ptr(), address);
    let before = tensor.clone();
    tensor.as_mut_slice::<f32>().unwrap()[1] = 20.0;
    assert_eq!(tensor, Tensor::new(&[2, 2], &[1.0_f32, 20.0, 3.0, 4.0]).unwrap());
    assert_eq!(before.to_vec::<f32>().unwrap(), [1.0, 2.0, 3.0, 4.0]);
    expect_error(tensor.as_mut_slice::<u32>(), TypeMismatch, &["float32", "uint32"]);
    expect_error(tensor.to_vec::<i32>(), TypeMismatch, &["float32", "int32"]);
    expect_error(Tensor::from_vec(&[3], vec![1_u8; 4]), ShapeMismatch, &["[3]", "4"]);
}

#[test]
fn every_type_and_size_starts_as_zeros_and_can_be_written() {
    fn check<T: Element + Default + PartialEq + std::fmt::Debug>(value: T) {
        for (shape, count) in [(&[][..], 1), (&[0, 5], 0), (&[3], 3), (&[3, 3], 9)] {
            let taken_over = Tensor::from_vec(shape, vec![T::default(); count]).unwrap();
            for mut tensor in [Tensor::zeros(T::DTYPE, shape).unwrap(), taken_over] {
                assert_eq!(tensor.shape(), shape);
                assert_eq!(tensor.to_vec::<T>().unwrap(), vec![T::default(); count]);
                tensor.as_mut_slice::<T>().unwrap().fill(value);
                assert_eq!(tensor.as_slice::<T>().unwrap(), vec![value; count]);
            }
        }
    }
    check(true);
    check(-3_i8);
    check(dlr::f16::ONE);
    check(1.5_f32);
    check(u64::MAX);
    expect_error(Tensor::zeros(DType::F32, &[usize::MAX, 2]), LimitExceeded, &[]);
}

#[test]
fn bytes_at_any_address_are_viewed_and_copied() {
    let values = [1.5_f64, -2.0, 1e300];
    let mut buffer = [0_u8; 32];
    for offset in 0..8 {
        let bytes = &mut buffer[offset..][..24];
        bytes.copy_from_slice(values.map(f64::to_ne_bytes).as_flattened());
        let view = TensorView::from_bytes(DType::F64, &[3], bytes).unwrap();
        assert_eq!(view.as_bytes().as_ptr(), bytes.as_ptr());
        assert_eq!(view.to_vec::<f64>().unwrap(), values);
        assert_eq!(view.to_tensor().as_slice::<f64>().unwrap(), values);
        let mut target = [0.0; 3];
        view.copy_to(&mut target).unwrap();
        assert_eq!(target, values);
        match bytes.as_ptr().cast::<f64>().is_aligned() {
            true => assert_eq!(view.as_slice::<f64>().unwrap(), values),
            false => drop(expect_error(view.as_slice::<f64>(), InvalidArgument, &["aligned", "to_vec"])),
        }
    }
    expect_error(TensorView::from_bytes(DType::F32, &[2], &[0; 7]), ShapeMismatch, &["8 bytes", "7"]);
    expect_error(TensorView::from_bytes(DType::Bool, &[2], &[1, 2]), TypeMismatch, &["at 1", "found 2"]);
}
