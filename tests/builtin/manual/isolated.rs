//! Runs a model on each number of its standard input, whatever the model makes of it.

use std::error::Error;
use std::time::Duration;

use dlr::{Artifact, Model, Runtime, Worker};

fn main() -> Result<(), Box<dyn Error>> {
    Worker::serve(); // a worker is this same program, and gets no further

    let path = std::env::args_os().nth(1).ok_or("give the model's path")?;
    let runtime = Runtime::builtin().isolated(Worker::this_program().timeout(Duration::from_secs(60)));
    let mut model = Model::builder().runtime(runtime).load(&Artifact::open(path)?)?;
    for line in std::io::stdin().lines() {
        model.set_input(0, &[1], &[line?.parse::<i32>()?])?;
        match model.run() {
            Ok(outputs) => println!("{:?}", outputs.slice::<i32>(0)?),
            Err(error) => println!("{error}"),
        }
    }
    Ok(())
}
