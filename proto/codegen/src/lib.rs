//! Stands in for `tonic-prost-build` (see `[patch.crates-io]` in the root manifest).
//!
//! The real crate runs `protoc`, which a fresh machine lacks. This one parses with `protox`, and
//! offers only the calls that `macp-runtime`, `macp-pb` and our own `build.rs` make.

use std::io;
use std::path::{Path, PathBuf};

use prost::Message;
use protox::prost_reflect::prost_types::FileDescriptorSet;
use tonic_build::{CodeGenBuilder, manual};

pub fn configure() -> Builder {
    Builder {
        config: prost_build::Config::new(),
        services: Services { client: true, server: true, codec: "tonic_prost::ProstCodec".to_owned() },
        descriptor_path: None,
    }
}

pub struct Builder {
    config: prost_build::Config,
    services: Services,
    descriptor_path: Option<PathBuf>,
}

impl Builder {
    pub fn build_client(mut self, enable: bool) -> Self {
        self.services.client = enable;
        self
    }

    pub fn build_server(mut self, enable: bool) -> Self {
        self.services.server = enable;
        self
    }

    pub fn codec_path(mut self, path: impl AsRef<str>) -> Self {
        self.services.codec = path.as_ref().to_owned();
        self
    }

    pub fn extern_path(mut self, proto: impl AsRef<str>, rust: impl AsRef<str>) -> Self {
        self.config.extern_path(proto.as_ref(), rust.as_ref());
        self
    }

    pub fn file_descriptor_set_path(mut self, path: impl AsRef<Path>) -> Self {
        self.descriptor_path = Some(path.as_ref().to_owned());
        self
    }

    pub fn compile_protos<P: AsRef<Path>>(self, protos: &[P], includes: &[P]) -> io::Result<()> {
        self.compile_fds(protox::compile(protos, includes).map_err(io::Error::other)?)
    }

    pub fn compile_fds(mut self, files: FileDescriptorSet) -> io::Result<()> {
        if let Some(path) = &self.descriptor_path {
            std::fs::write(path, files.encode_to_vec())?;
        }
        self.config.service_generator(Box::new(self.services)).compile_fds(files)
    }
}

struct Services {
    client: bool,
    server: bool,
    codec: String,
}

impl prost_build::ServiceGenerator for Services {
    fn generate(&mut self, proto: prost_build::Service, out: &mut String) {
        let service = proto
            .methods
            .iter()
            .map(|proto| method(proto, &self.codec))
            .fold(manual::Service::builder(), manual::ServiceBuilder::method)
            .name(&proto.proto_name)
            .package(&proto.package)
            .build();
        let mut generator = CodeGenBuilder::new();
        generator.emit_package(true).build_transport(true);
        let service = Renamed { rust_name: proto.name, service };
        if self.client {
            out.push_str(&generator.generate_client(&service, "").to_string());
        }
        if self.server {
            out.push_str(&generator.generate_server(&service, "").to_string());
        }
    }
}

fn method(proto: &prost_build::Method, codec: &str) -> manual::Method {
    let path = |ty: &str| if ty.starts_with("::") { ty.to_owned() } else { format!("super::{ty}") };
    let mut method = manual::Method::builder()
        .name(&proto.name)
        .route_name(&proto.proto_name)
        .input_type(path(&proto.input_type))
        .output_type(path(&proto.output_type))
        .codec_path(codec);
    if proto.client_streaming {
        method = method.client_streaming();
    }
    if proto.server_streaming {
        method = method.server_streaming();
    }
    method.build()
}

/// `manual::Service` has one name, but the Rust name (`MacpRuntimeService`) and the route name
/// (`MACPRuntimeService`) differ.
struct Renamed {
    rust_name: String,
    service: manual::Service,
}

impl tonic_build::Service for Renamed {
    type Comment = String;
    type Method = manual::Method;

    fn name(&self) -> &str {
        &self.rust_name
    }

    fn package(&self) -> &str {
        self.service.package()
    }

    fn identifier(&self) -> &str {
        self.service.identifier()
    }

    fn methods(&self) -> &[manual::Method] {
        self.service.methods()
    }

    fn comment(&self) -> &[String] {
        &[]
    }
}
