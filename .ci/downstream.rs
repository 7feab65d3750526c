//! A user's app, with no build script or linker flag, on the `c_target` fixture.
#![forbid(unsafe_code)]

fn main() -> dlr::Result<()> {
    let mut model = dlr::Model::load(std::env::args_os().nth(1).expect("the model's folder"))?;
    let rising: Vec<f32> = (0..512_u16).map(f32::from).collect();
    model.set_input("x", &[512], &rising)?;
    let expected: Vec<f32> = rising.iter().rev().map(|value| 2.0 * value).collect();
    assert_eq!(model.run()?.slice::<f32>("reversed")?, expected);
    println!("the model ran");
    Ok(())
}
