#include <onnx/onnx_pb.h>

#include "lockstep/base/error.hpp"
#include "lockstep/store/build.hpp"

#include "tools/export/formats.hpp"

namespace lockstep::tools::exporting {
namespace {

namespace proto = ONNX_NAMESPACE;

/// The one that came with kOnnxOpset. Runtimes refuse a later one than they know.
constexpr int kIrVersion = 8;

proto::TensorProto::DataType type_of(DType dtype) {
  if (dtype == DType::f32) return proto::TensorProto::FLOAT;
  if (dtype == DType::i64) return proto::TensorProto::INT64;
  if (dtype == DType::u8) return proto::TensorProto::UINT8;
  throw Failure("a tensor for ONNX is of {}", to_string(dtype));
}

void write_proto(const Port& port, proto::ValueInfoProto& info) {
  info.set_name(port.name);
  auto& type = *info.mutable_type()->mutable_tensor_type();
  type.set_elem_type(type_of(port.dtype));
  auto& shape = *type.mutable_shape();
  shape.add_dim()->set_dim_param("batch");
  for (const Index length : port.shape) shape.add_dim()->set_dim_value(length);
  if (!port.free_size) return;
  shape.mutable_dim(shape.dim_size() - 2)->set_dim_param("height");
  shape.mutable_dim(shape.dim_size() - 1)->set_dim_param("width");
}

void write_proto(const graph::OnnxAttribute& value, proto::AttributeProto& attribute) {
  if (const auto* integer = std::get_if<Index>(&value)) {
    attribute.set_type(proto::AttributeProto::INT);
    attribute.set_i(*integer);
  } else if (const auto* number = std::get_if<float>(&value)) {
    attribute.set_type(proto::AttributeProto::FLOAT);
    attribute.set_f(*number);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    attribute.set_type(proto::AttributeProto::STRING);
    attribute.set_s(*text);
  } else {
    attribute.set_type(proto::AttributeProto::INTS);
    for (const Index item : std::get<std::vector<Index>>(value)) attribute.add_ints(item);
  }
}

void write_proto(const graph::OnnxNode& ours, proto::NodeProto& node) {
  node.set_name(ours.output);
  node.set_op_type(ours.op);
  for (const std::string& input : ours.inputs) node.add_input(input);
  for (int i = 0; i < ours.skipped_outputs; ++i) {
    node.add_output(ours.output + ".skipped" + std::to_string(i));
  }
  node.add_output(ours.output);
  for (const auto& [name, value] : ours.attributes) {
    proto::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    write_proto(value, attribute);
  }
}

void write_proto(const Network& network, proto::GraphProto& graph) {
  write_proto(network.input, *graph.add_input());
  for (const Port& output : network.outputs) write_proto(output, *graph.add_output());
  for (const graph::OnnxNode& node : network.program.nodes) write_proto(node, *graph.add_node());
  for (const auto& [name, tensor] : network.program.constants) {
    proto::TensorProto& constant = *graph.add_initializer();
    constant.set_name(name);
    constant.set_data_type(type_of(tensor.dtype));
    for (const Index length : tensor.shape) constant.add_dims(length);
    constant.set_raw_data(tensor.bytes.data(), tensor.bytes.size());
  }
}

}  // namespace

std::string onnx_bytes(const Network& network, const Metadata& metadata) {
  proto::ModelProto model;
  model.set_ir_version(kIrVersion);
  model.add_opset_import()->set_version(graph::kOnnxOpset);
  model.set_producer_name("Lockstep");
  model.set_producer_version(std::string(store::this_build().version));
  model.set_doc_string(
      "The input is RGB from 0 to 255, which the graph normalises. The metadata says how to "
      "resize images (preprocess) and how to read the output (postprocess).");
  for (const auto& [key, value] : metadata) {
    proto::StringStringEntryProto& entry = *model.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  model.mutable_graph()->set_name(metadata.at("task"));
  write_proto(network, *model.mutable_graph());
  std::string bytes;
  if (!model.SerializeToString(&bytes)) {
    throw BadInput("The model is larger than the 2 GiB of an ONNX file. Export it as safetensors.");
  }
  return bytes;
}

}  // namespace lockstep::tools::exporting
