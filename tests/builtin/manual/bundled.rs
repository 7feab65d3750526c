use dlr::{Artifact, Device, Model, Result, Runtime};

pub fn load_on_gpu(path: &str) -> Result<Model> {
    let artifact = Artifact::open(path)?;
    let runtime = Runtime::bundled_libdlr(&artifact)?; // or Runtime::libdlr(path), Runtime::libtvm(path)
    Model::builder().runtime(runtime).device(Device::Cuda(0)).load(&artifact)
}
