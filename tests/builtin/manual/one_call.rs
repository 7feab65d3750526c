use dlr::{Model, Result, TensorView};

pub fn encode(model: &mut Model, ids: &[i64], mask: &[i64]) -> Result<Vec<f32>> {
    let shape = [1, ids.len()];
    let outputs = model.run_on([
        ("input_ids", TensorView::new(&shape, ids)?),
        ("attention_mask", TensorView::new(&shape, mask)?),
    ])?;
    outputs.get(0)?.to_vec()
}
