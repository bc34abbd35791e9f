#include "device/cuda/cudnn_operation.hpp"

#include <array>

#include "lockstep/device/cuda/runtime.hpp"

namespace lockstep::device::cuda {
namespace {

/// What each pass calls the parts of an operation, and which operand each tensor is.
struct PassNames {
  cudnnBackendDescriptorType_t operation;
  Descriptor::Name input, weight, output, convolution, alpha, beta;
  std::int64_t input_id, weight_id, output_id;
};

/// In the order of ConvPass.
constexpr std::array<PassNames, 3> kPasses{{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
     kFirst, kSecond, kResult},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, kResult, kSecond, kFirst},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA, kFirst, kResult, kSecond},
}};

cudnnDataType_t type_of(DType dtype) {
  if (dtype == DType::bf16) return CUDNN_DATA_BFLOAT16;
  return dtype == DType::f16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
}

/// cuDNN lists dimensions as NCHW whatever the layout, which it learns from the strides.
Descriptor nhwc_tensor(std::int64_t id, DType dtype, const std::array<Index, 4>& nhwc,
                       Index lane_elements) {
  const auto [count, height, width, channels] = nhwc;
  const auto alignment = static_cast<Index>(lane_alignment(lane_elements * size_of(dtype)));
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type_of(dtype))
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, {count, channels, height, width})
      .set(CUDNN_ATTR_TENSOR_STRIDES, {height * width * channels, 1, width * channels, channels})
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {alignment})
      .finalize();
}

/// The number of groups follows from the channels of input and weight.
Descriptor convolution(const ConvShape& shape) {
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {shape.padding, shape.padding})
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {shape.padding, shape.padding})
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, {1, 1})
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {shape.stride, shape.stride})
      .finalize();
}

}  // namespace

Descriptor convolution_operation(const ConvProblem& problem) {
  const PassNames& names = kPasses.at(static_cast<std::size_t>(problem.pass));
  const ConvShape& shape = problem.shape;
  const Index samples = problem.lanes * shape.samples;
  const DType weight_type = problem.pass == ConvPass::weight_gradient ? DType::f32 : problem.dtype;

  const Descriptor input =
      nhwc_tensor(names.input_id, problem.dtype,
                  {samples, shape.height, shape.width, shape.in_channels}, shape.input_size());
  const Descriptor weight = nhwc_tensor(names.weight_id, weight_type,
                                        {shape.out_channels, shape.kernel_height,
                                         shape.kernel_width, shape.in_channels / shape.groups},
                                        shape.weight_size());
  const Descriptor output = nhwc_tensor(
      names.output_id, problem.dtype,
      {samples, shape.out_height(), shape.out_width(), shape.out_channels}, shape.output_size());
  return Descriptor(names.operation)
      .set(names.input, input)
      .set(names.weight, weight)
      .set(names.output, output)
      .set(names.convolution, convolution(shape))
      .set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
      .set(names.beta, CUDNN_TYPE_FLOAT, 0.0F)
      .finalize();
}

}  // namespace lockstep::device::cuda
