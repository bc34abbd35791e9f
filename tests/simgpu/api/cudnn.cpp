// cuDNN's backend API, for graphs of one convolution.

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include <cudnn_version.h>

#include "simgpu/api/cudnn_engines.hpp"
#include "simgpu/core/streams.hpp"

using namespace simgpu;

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

namespace {

using Name = cudnnBackendAttributeName_t;
using Type = cudnnBackendAttributeType_t;
using Kind = cudnnBackendDescriptorType_t;

struct Refusal {
  cudnnStatus_t status;
  std::string why;
};

thread_local std::string last_refusal;

void require(bool holds, const char* fault, cudnnStatus_t status = CUDNN_STATUS_BAD_PARAM) {
  if (!holds) throw Refusal{status, fault};
}

template <class Body>
cudnnStatus_t library_call(const char* name, const Body& body) {
  const auto lock = lock_device();
  try {
    body();
    return CUDNN_STATUS_SUCCESS;
  } catch (const Refusal& refusal) {
    if (refusal.status != CUDNN_STATUS_NOT_SUPPORTED) complain(text(name, ": ", refusal.why));
    last_refusal = refusal.why;
    return refusal.status;
  } catch (const Fault& fault) {
    if (!fault.message.empty()) complain(text(name, ": ", fault.message));
    return CUDNN_STATUS_EXECUTION_FAILED_CUDART;
  }
}

/// Finalising works out what a descriptor means, and those that refer to it copy that.
struct Descriptor {
  bool has(Name name) const { return attributes.contains(name); }
  const std::vector<Index>& all(Name name) const {
    if (!has(name)) throw Refusal{CUDNN_STATUS_BAD_PARAM, text("attribute ", name, " is missing")};
    return attributes.at(name);
  }
  Index one(Name name) const {
    require(all(name).size() == 1, "an attribute has too many elements");
    return all(name)[0];
  }

  Kind kind;
  bool finalized = false;
  std::map<Name, std::vector<Index>> attributes;
  Tensor tensor{};
  Convolution convolution{};
  Engine engine{};
};

std::set<const void*>& live() {
  static auto* const objects = new std::set<const void*>;
  return *objects;
}

template <class T>
T& object(const void* handle) {
  require(live().contains(handle), "a handle or descriptor is not alive",
          CUDNN_STATUS_BAD_PARAM_NULL_POINTER);
  return *static_cast<T*>(const_cast<void*>(handle));
}

const Descriptor& finalized(const void* handle, Kind kind) {
  const auto& descriptor = object<Descriptor>(handle);
  require(descriptor.kind == kind, "a descriptor is of another kind",
          CUDNN_STATUS_BAD_PARAM_DESCRIPTOR_TYPE);
  require(descriptor.finalized, "a descriptor is not finalised",
          CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED);
  return descriptor;
}

const Descriptor& child(const Descriptor& parent, int name, Kind kind) {
  return finalized(reinterpret_cast<void*>(parent.one(Name(name))), kind);
}

struct Rule {
  Kind kind;
  Type type;
};

/// The attributes that may be set.
const std::map<int, Rule>& rules() {
  static const auto table = [] {
    std::map<int, Rule> all;
    const auto add = [&](Kind kind, std::initializer_list<std::pair<Name, Type>> attributes) {
      for (const auto& [name, type] : attributes) all[name] = {kind, type};
    };
    constexpr Type kNumber = CUDNN_TYPE_INT64;
    constexpr Type kChild = CUDNN_TYPE_BACKEND_DESCRIPTOR;
    add(CUDNN_BACKEND_TENSOR_DESCRIPTOR, {{CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE},
                                          {CUDNN_ATTR_TENSOR_DIMENSIONS, kNumber},
                                          {CUDNN_ATTR_TENSOR_STRIDES, kNumber},
                                          {CUDNN_ATTR_TENSOR_UNIQUE_ID, kNumber},
                                          {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, kNumber}});
    add(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
        {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE},
         {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE},
         {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, kNumber},
         {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, kNumber},
         {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, kNumber},
         {CUDNN_ATTR_CONVOLUTION_DILATIONS, kNumber},
         {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, kNumber}});
    // Each pass has six in a row: alpha, beta, the convolution, and then w, x and y.
    int name = CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA;
    for (const Kind kind : {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                            CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                            CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR}) {
      for (int i = 0; i < 6; ++i) all[name++] = {kind, i < 2 ? CUDNN_TYPE_FLOAT : kChild};
    }
    add(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
        {{CUDNN_ATTR_OPERATIONGRAPH_OPS, kChild},
         {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE}});
    add(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, {{CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, kChild},
                                              {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE}});
    add(CUDNN_BACKEND_ENGINE_DESCRIPTOR,
        {{CUDNN_ATTR_ENGINE_OPERATION_GRAPH, kChild}, {CUDNN_ATTR_ENGINE_GLOBAL_INDEX, kNumber}});
    add(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR,
        {{CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE},
         {CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, kNumber}});
    add(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
        {{CUDNN_ATTR_ENGINECFG_ENGINE, kChild}, {CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, kChild}});
    add(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
        {{CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, kChild},
         {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE}});
    add(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
        {{CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, kNumber},
         {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR},
         {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR}});
    return all;
  }();
  return table;
}

std::size_t size_of(Type type) {
  return type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_VOID_PTR ||
                 type == CUDNN_TYPE_BACKEND_DESCRIPTOR
             ? 8
             : 4;
}

Tensor tensor_of(const Descriptor& d) {
  const auto& sizes = d.all(CUDNN_ATTR_TENSOR_DIMENSIONS);
  const auto& strides = d.all(CUDNN_ATTR_TENSOR_STRIDES);
  require(sizes.size() == strides.size() && std::ranges::min(sizes) > 0 &&
              std::ranges::min(strides) > 0,
          "a tensor needs positive sizes, each with a positive stride");
  const std::map<Index, Format> formats{{CUDNN_DATA_FLOAT, Format::f32},
                                        {CUDNN_DATA_HALF, Format::f16},
                                        {CUDNN_DATA_BFLOAT16, Format::bf16}};
  if (sizes.size() != 4 || !formats.contains(d.one(CUDNN_ATTR_TENSOR_DATA_TYPE)) ||
      strides !=
          std::vector<Index>{sizes[1] * sizes[2] * sizes[3], 1, sizes[1] * sizes[3], sizes[1]}) {
    unsupported("cuDNN tensors other than dense NHWC in fp32, fp16 or bf16");
  }
  const Tensor tensor{d.one(CUDNN_ATTR_TENSOR_UNIQUE_ID),
                      formats.at(d.one(CUDNN_ATTR_TENSOR_DATA_TYPE)),
                      sizes[0],
                      sizes[1],
                      sizes[2],
                      sizes[3],
                      d.one(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)};
  require(tensor.alignment > 0 && tensor.alignment % size_of(tensor.format) == 0,
          "an alignment splits elements");
  return tensor;
}

Convolution geometry_of(const Descriptor& d) {
  if (d.one(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS) != 2 ||
      d.one(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) != CUDNN_DATA_FLOAT ||
      d.one(CUDNN_ATTR_CONVOLUTION_CONV_MODE) != CUDNN_CROSS_CORRELATION ||
      d.all(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS) != d.all(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS)) {
    unsupported("other than evenly padded 2D cross-correlations with fp32 sums");
  }
  const auto pair = [&](Name name, Index least) {
    require(d.all(name).size() == 2 && std::ranges::min(d.all(name)) >= least,
            "a bad padding, stride or dilation");
    return std::array{d.all(name)[0], d.all(name)[1]};
  };
  return {.padding = pair(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 0),
          .stride = pair(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 1),
          .dilation = pair(CUDNN_ATTR_CONVOLUTION_DILATIONS, 1)};
}

Convolution operation_of(const Descriptor& d, Pass pass, Name alpha) {
  if (d.one(alpha) != std::bit_cast<int>(1.0F) || d.one(Name(alpha + 1)) != 0)
    unsupported("scales other than 1 and 0");
  Convolution c = child(d, alpha + 2, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR).convolution;
  c.pass = pass;
  c.w = child(d, alpha + 3, CUDNN_BACKEND_TENSOR_DESCRIPTOR).tensor;
  c.x = child(d, alpha + 4, CUDNN_BACKEND_TENSOR_DESCRIPTOR).tensor;
  c.y = child(d, alpha + 5, CUDNN_BACKEND_TENSOR_DESCRIPTOR).tensor;
  const auto fits = [&](int axis, Index input, Index window, Index output) {
    const Index room = input + 2 * c.padding[axis] - (window - 1) * c.dilation[axis] - 1;
    return room >= 0 && output == room / c.stride[axis] + 1;
  };
  require(c.x.count == c.y.count && c.w.count == c.y.channels && c.x.channels % c.w.channels == 0 &&
              c.w.count % c.groups() == 0 && fits(0, c.x.height, c.w.height, c.y.height) &&
              fits(1, c.x.width, c.w.width, c.y.width),
          "the tensors do not fit the convolution", CUDNN_STATUS_BAD_PARAM_SHAPE_MISMATCH);
  require(std::set{c.x.id, c.w.id, c.y.id}.size() == 3, "tensors share an id",
          CUDNN_STATUS_BAD_PARAM_DUPLICATED_ENTRIES);
  return c;
}

void finalize_configuration(Descriptor& d) {
  const Descriptor& engine = child(d, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  d.convolution = engine.convolution;
  d.engine = {engine.engine.index};
  if (!d.has(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES)) return;
  const Descriptor& knob =
      child(d, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR);
  d.engine.tile_k = knob.one(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE);
  require(
      d.engine.has_knob() && knob.one(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE) == CUDNN_KNOB_TYPE_TILEK,
      "the engine has no such knob");
}

void finalize(Descriptor& d) {
  switch (d.kind) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
      d.tensor = tensor_of(d);
      break;
    case CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR:
      d.convolution = geometry_of(d);
      break;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
      d.convolution =
          operation_of(d, Pass::forward, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA);
      break;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
      d.convolution =
          operation_of(d, Pass::data_gradient, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA);
      break;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
      d.convolution =
          operation_of(d, Pass::weight_gradient, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA);
      break;
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR: {
      object<cudnnContext>(reinterpret_cast<void*>(d.one(CUDNN_ATTR_OPERATIONGRAPH_HANDLE)));
      d.convolution =
          object<Descriptor>(reinterpret_cast<void*>(d.one(CUDNN_ATTR_OPERATIONGRAPH_OPS)))
              .convolution;
      require(d.convolution.x.count > 0, "the graph's operation is no convolution");
      break;
    }
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
      d.one(CUDNN_ATTR_ENGINEHEUR_MODE);
      d.convolution =
          child(d, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
              .convolution;
      break;
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR:
      d.convolution =
          child(d, CUDNN_ATTR_ENGINE_OPERATION_GRAPH, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
              .convolution;
      d.engine = {d.one(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)};
      require(d.engine.index >= 0 && d.engine.index < kEngines, "there is no such engine");
      break;
    case CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR:
      d.one(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE);
      d.one(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE);
      break;
    case CUDNN_BACKEND_ENGINECFG_DESCRIPTOR:
      finalize_configuration(d);
      break;
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR: {
      object<cudnnContext>(reinterpret_cast<void*>(d.one(CUDNN_ATTR_EXECUTION_PLAN_HANDLE)));
      const Descriptor& chosen =
          child(d, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
      d.convolution = chosen.convolution;
      d.engine = chosen.engine;
      require(d.engine.supports(d.convolution), "the engine does not fit",
              CUDNN_STATUS_NOT_SUPPORTED);
      break;
    }
    case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR:
      require(d.all(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS).size() ==
                  d.all(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).size(),
              "each id needs one pointer");
      break;
    default:
      unsupported(text("cuDNN's descriptor ", d.kind));
  }
  d.finalized = true;
}

/// The descriptors that an attribute consists of, if it is of that sort.
std::vector<Descriptor> children_of(const Descriptor& d, Name name) {
  std::vector<Descriptor> found;
  if (d.kind == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR && name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    for (const Engine& engine : ranked_engines(
             d.convolution, d.one(CUDNN_ATTR_ENGINEHEUR_MODE) == CUDNN_HEUR_MODE_FALLBACK)) {
      found.push_back({CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, true, {}, {}, d.convolution, engine});
    }
  } else if (d.kind == CUDNN_BACKEND_ENGINECFG_DESCRIPTOR && name == CUDNN_ATTR_ENGINECFG_ENGINE) {
    found.push_back({CUDNN_BACKEND_ENGINE_DESCRIPTOR, true, {}, {}, d.convolution, d.engine});
  } else if (d.kind == CUDNN_BACKEND_ENGINECFG_DESCRIPTOR &&
             name == CUDNN_ATTR_ENGINECFG_KNOB_CHOICES) {
    if (!d.engine.has_knob()) return {};
    found.push_back({CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR,
                     true,
                     {{CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, {CUDNN_KNOB_TYPE_TILEK}},
                      {CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, {d.engine.tile_k}}}});
  } else {
    unsupported(text("reading cuDNN's attribute ", name, " of descriptor ", d.kind));
  }
  return found;
}

std::pair<Type, std::vector<Index>> values_of(const Descriptor& d, Name name) {
  const auto numbers = [](const auto& notes) {
    return std::vector<Index>(notes.begin(), notes.end());
  };
  if (d.kind == CUDNN_BACKEND_ENGINE_DESCRIPTOR) {
    if (name == CUDNN_ATTR_ENGINE_GLOBAL_INDEX) return {CUDNN_TYPE_INT64, {d.engine.index}};
    if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE)
      return {CUDNN_TYPE_NUMERICAL_NOTE, numbers(d.engine.numerics())};
    if (name == CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE)
      return {CUDNN_TYPE_BEHAVIOR_NOTE, numbers(d.engine.behaviour())};
  }
  if (d.kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR &&
      name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
    return {CUDNN_TYPE_INT64, {static_cast<Index>(d.engine.workspace(d.convolution))}};
  }
  if (!d.has(name))
    unsupported(text("reading cuDNN's attribute ", name, " of descriptor ", d.kind));
  return {rules().at(name).type, d.all(name)};
}

void* pointer_of(const Descriptor& pack, const Tensor& tensor) {
  const auto& ids = pack.all(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  require(std::ranges::count(ids, tensor.id) == 1, "a tensor needs exactly one pointer");
  const Index address = pack.all(
      CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)[std::ranges::find(ids, tensor.id) - ids.begin()];
  require(address != 0, "a tensor's pointer is null", CUDNN_STATUS_BAD_PARAM_NULL_POINTER);
  require(address % tensor.alignment == 0, "a tensor is less aligned than it was described",
          CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER);
  return reinterpret_cast<void*>(address);
}

}  // namespace

std::size_t cudnnGetVersion() {
  return CUDNN_VERSION + (planted("other-cudnn") ? 1 : 0);
}

std::size_t cudnnGetCudartVersion() {
  return CUDART_VERSION;
}

const char* cudnnGetErrorString(cudnnStatus_t status) {
  thread_local std::string message;
  return (message = text("simulated cuDNN status ", status)).c_str();
}

void cudnnGetLastErrorString(char* message, std::size_t size) {
  std::snprintf(message, size, "%s", std::exchange(last_refusal, "").c_str());
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return library_call(__func__, [&] { live().insert(*handle = new cudnnContext); });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return library_call(__func__, [&] {
    forbid_in_any_capture("destroying a handle");
    wait_for_all();
    live().erase(&object<cudnnContext>(handle));
  });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return library_call(__func__, [&] {
    stream_of(stream);
    object<cudnnContext>(handle).stream = stream;
  });
}

cudnnStatus_t cudnnBackendCreateDescriptor(Kind kind, cudnnBackendDescriptor_t* descriptor) {
  return library_call(__func__, [&] { live().insert(*descriptor = new Descriptor{kind}); });
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  return library_call(__func__, [&] {
    delete &object<Descriptor>(descriptor);
    live().erase(descriptor);
  });
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, Name name, Type type,
                                       std::int64_t count, const void* elements) {
  if (!rules().contains(name)) unsupported(text("setting cuDNN's attribute ", name));
  return library_call(__func__, [&] {
    auto& d = object<Descriptor>(descriptor);
    require(!d.finalized, "the descriptor is finalised", CUDNN_STATUS_NOT_INITIALIZED);
    require(d.kind == rules().at(name).kind && count > 0 && elements != nullptr,
            "no elements, or another descriptor's attribute");
    require(type == rules().at(name).type, "the attribute has another type",
            CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE);
    std::vector<Index> values(count);
    for (Index i = 0; i < count; ++i) {
      std::memcpy(&values[i], static_cast<const char*>(elements) + i * size_of(type),
                  size_of(type));
      if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) continue;
      require(object<Descriptor>(reinterpret_cast<void*>(values[i])).finalized,
              "an element is not finalised", CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED);
    }
    d.attributes[name] = std::move(values);
  });
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  return library_call(__func__, [&] { finalize(object<Descriptor>(descriptor)); });
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, Name name, Type type,
                                       std::int64_t most, std::int64_t* count, void* elements) {
  return library_call(__func__, [&] {
    const auto& d = object<Descriptor>(descriptor);
    require(d.finalized, "the descriptor is not finalised", CUDNN_STATUS_NOT_INITIALIZED);
    require(most == 0 || elements != nullptr, "no room for the elements",
            CUDNN_STATUS_BAD_PARAM_NULL_POINTER);
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      const std::vector<Descriptor> children = children_of(d, name);
      *count = children.size();
      for (Index i = 0; i < std::min(most, *count); ++i) {
        auto& target = object<Descriptor>(static_cast<void**>(elements)[i]);
        require(target.kind == children[i].kind, "an element is of another kind",
                CUDNN_STATUS_BAD_PARAM_DESCRIPTOR_TYPE);
        target = children[i];
      }
      return;
    }
    const auto [actual, values] = values_of(d, name);
    require(type == actual, "the attribute has another type",
            CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE);
    *count = values.size();
    for (Index i = 0; i < std::min(most, *count); ++i) {
      std::memcpy(static_cast<char*>(elements) + i * size_of(type), &values[i], size_of(type));
    }
  });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t variants) {
  return library_call(__func__, [&] {
    require_health();
    require(!planted("no-kernels"), "there is no kernel for this GPU", CUDNN_STATUS_NOT_SUPPORTED);
    const Descriptor& pack = finalized(variants, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    const Convolution c = finalized(plan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR).convolution;
    const Engine engine = object<Descriptor>(plan).engine;
    const std::array pointers{pointer_of(pack, c.x), pointer_of(pack, c.w), pointer_of(pack, c.y)};
    const Index workspace =
        engine.workspace(c) > 0 ? pack.one(CUDNN_ATTR_VARIANT_PACK_WORKSPACE) : 256;
    require(workspace != 0 && workspace % 128 == 0, "the workspace is null or misaligned",
            CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER);
    submit(object<cudnnContext>(handle).stream,
           make_work("cudnnBackendExecute", [=](Footprint& footprint) {
             count(text("cuDNN engine ", engine.index));
             convolve(c, engine.order(c), pointers, footprint);
             scribble(reinterpret_cast<void*>(workspace), engine.workspace(c), footprint);
             footprint.require_no_overlap();
           }));
  });
}
