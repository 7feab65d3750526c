//! To and from `ndarray`.

use dlr::{ErrorKind, Model, Tensor};
use dlr_testkit::{expect_error, fixture};
use ndarray::{Array2, ArrayView1, ArrayView2, arr1, arr2, s};

#[test]
fn strided_arrays_go_in_and_views_come_out() {
    let mut model = Model::load(fixture("add")).unwrap();
    let grid = Array2::from_shape_fn((4, 6), |(row, column)| (10 * row + column) as f32);
    let stepped = grid.slice(s![..;-2, ..;2]);
    let transposed = grid.slice(s![..3, ..2]).reversed_axes();
    let row = arr1(&[1.0, 2.0, 3.0]);
    let plain = arr2(&[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    for (a, b) in [(stepped, transposed), (plain.view(), row.broadcast((2, 3)).unwrap())] {
        model.set_input_array("a", &a).unwrap();
        model.set_input_tensor("b", &Tensor::try_from(&b).unwrap()).unwrap();
        let sum = model.run().unwrap().get("sum").unwrap();
        let view: ArrayView2<f32> = sum.try_into().unwrap();
        assert_eq!(view, &a + &b);
        assert_eq!(view.as_ptr().cast(), sum.as_bytes().as_ptr());
        assert_eq!(sum.to_tensor().to_array::<f32>().unwrap(), sum.as_array::<f32>().unwrap());
        expect_error(ArrayView1::<f32>::try_from(sum), ErrorKind::ShapeMismatch, &["rank 1", "[2, 3]"]);
    }
    expect_error(model.set_input_array("a", &grid.t()), ErrorKind::ShapeMismatch, &["[6, 4]"]);
}
