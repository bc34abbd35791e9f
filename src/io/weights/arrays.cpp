#include "io/weights/arrays.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

namespace lockstep::io::weights {
namespace {

using Kind = Object::Kind;

constexpr std::uint64_t kMostTimesLarger = 8;
constexpr std::uint64_t kAlwaysAllowed = std::uint64_t{64} << 20U;

struct Element {
  std::string_view torch;
  std::string_view numpy;
  std::size_t size = 0;
  /// None for a type that cannot be read. Narrow integers are widened.
  std::optional<DType> dtype;
};

// NumPy has no bfloat16, so Paddle stores it as uint16.
constexpr std::array<Element, 16> kElements{{{"FloatStorage", "f4", 4, DType::f32},
                                             {"DoubleStorage", "f8", 8, DType::f64},
                                             {"HalfStorage", "f2", 2, DType::f16},
                                             {"BFloat16Storage", "u2", 2, DType::bf16},
                                             {"LongStorage", "i8", 8, DType::i64},
                                             {"IntStorage", "i4", 4, DType::i32},
                                             {"ShortStorage", "i2", 2, DType::i32},
                                             {"CharStorage", "i1", 1, DType::i32},
                                             {"ByteStorage", "u1", 1, DType::u8},
                                             {"BoolStorage", "b1", 1, DType::u8},
                                             {"ComplexFloatStorage", "c8", 8, {}},
                                             {"ComplexDoubleStorage", "c16", 16, {}},
                                             {"QInt8Storage", "qi1", 1, {}},
                                             {"QUInt8Storage", "qu1", 1, {}},
                                             {"QInt32Storage", "qi4", 4, {}},
                                             {"UntypedStorage", "V1", 1, {}}}};

Element element_named(std::string_view type) {
  const auto* found = std::ranges::find_if(
      kElements, [&](const Element& known) { return known.torch == type || known.numpy == type; });
  return found == kElements.end() ? Element() : *found;
}

[[noreturn]] void refuse_kind(const std::string& name, std::string_view kind) {
  throw BadInput("Lockstep cannot read {}, which is stored as {}. Save it dense, in float32",
                 shown(name), shown(kind));
}

bool is_numpy(const Object& object) {
  const std::string_view maker = object.made_by("numpy");
  return maker == "_reconstruct" || maker == "_frombuffer";
}

/// What a parameter, or Paddle's pair of name and array, holds; or else the object itself.
const Object& unwrapped(const Object& object) {
  const std::string_view maker = object.made_by("torch");
  if (maker.starts_with("_rebuild_parameter")) return object.argument(0);
  if (maker == "Parameter" || maker == "Variable") {
    return object.state != nullptr ? (*object.state)[0] : object.argument(0);
  }
  const Object& pair = object.made_by("") == "tuple" ? object.argument(0) : object;
  const bool named = pair.kind == Kind::sequence && pair.items.size() == 2 &&
                     pair[0].kind == Kind::text && is_numpy(pair[1]);
  return named ? pair[1] : object;  // NOLINT(bugprone-return-const-ref-from-parameter)
}

/// Protocol 2 has no bytes, so Python 3 writes them as the text that they are in Latin-1.
std::string_view bytes_of(const Object& data, std::string& decoded) {
  if (data.made_by("_codecs") != "encode") return data.text;
  Cursor utf8(data.argument(0).text);
  decoded.reserve(utf8.rest().size());
  while (!utf8.rest().empty()) {
    unsigned byte = utf8.read<std::uint8_t>();
    if (byte >= 0x80) byte = (byte << 6U) | (utf8.read<std::uint8_t>() & 0x3FU);
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

/// The strides wrap round only where the shape is too large to be read anyway.
Shape dense_strides(const Shape& shape, bool column_major) {
  Shape strides(shape.size());
  std::uint64_t stride = 1;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const std::size_t axis = column_major ? i : shape.size() - 1 - i;
    strides[axis] = static_cast<Index>(stride);
    stride *= static_cast<std::uint64_t>(shape[axis]);
  }
  return strides;
}

void transpose(View& view, const Shape& axes) {
  Shape ordered(view.shape.size());
  std::iota(ordered.begin(), ordered.end(), 0);
  if (!std::ranges::is_permutation(axes, ordered)) damaged("an array's axes are not valid");
  const View stored = view;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    view.shape[i] = stored.shape[static_cast<std::size_t>(axes[i])];
    view.strides[i] = stored.strides[static_cast<std::size_t>(axes[i])];
  }
}

View numpy_view(const Object& array, std::string& decoded) {
  // Protocol 5 passes (data, dtype, shape, order, axes); the others set the state to (version,
  // shape, dtype, column-major, data).
  const bool passed = array.made_by("numpy") == "_frombuffer";
  const Object& state = array.state_or_none();
  const Object& dtype = passed ? array.argument(1) : state[2];
  View view{.type = dtype.argument(0).text,
            .bytes = bytes_of(passed ? array.argument(0) : state[4], decoded),
            .shape = (passed ? array.argument(2) : state[1]).as_integers(),
            .big_endian = dtype.state_or_none()[1].text == ">"};
  view.strides =
      dense_strides(view.shape, passed ? array.argument(3).text == "F" : state[3].integer != 0);
  if (array.argument(4).kind == Kind::sequence) transpose(view, array.argument(4).as_integers());
  return view;
}

/// The number of elements, once every one of them is known to lie within the view's bytes.
Index checked_count(const View& view, std::size_t size, const std::string& name) {
  bool valid = view.strides.size() == view.shape.size() && view.offset >= 0;
  Index count = 1;
  Index last = view.offset;
  for (std::size_t i = 0; valid && i < view.shape.size(); ++i) {
    Index reach = 0;
    valid = view.shape[i] >= 0 && view.strides[i] >= 0 &&
            !__builtin_mul_overflow(count, view.shape[i], &count) &&
            !__builtin_mul_overflow(view.shape[i] - 1, view.strides[i], &reach) &&
            !__builtin_add_overflow(last, reach, &last);
  }
  if (!valid || (count > 0 && static_cast<std::uint64_t>(last) >= view.bytes.size() / size)) {
    damaged(shown(name) + " reaches beyond its data");
  }
  return count;
}

/// The `count` elements in row-major order, little-endian.
std::vector<std::byte> gathered(const View& view, Index count, std::size_t size) {
  std::vector<std::byte> bytes(static_cast<std::size_t>(count) * size);
  if (count == 0) return bytes;
  // The innermost axes whose elements are neighbours are copied as one run.
  std::size_t axes = view.shape.size();
  Index run = 1;
  while (axes > 0 && (view.shape[axes - 1] == 1 || view.strides[axes - 1] == run)) {
    run *= view.shape[--axes];
  }
  const auto width = static_cast<Index>(size);
  for (Index done = 0; done < count; done += run) {
    Index from = view.offset;
    Index rest = done / run;
    for (std::size_t axis = axes; axis-- > 0; rest /= view.shape[axis]) {
      from += rest % view.shape[axis] * view.strides[axis];
    }
    std::copy_n(reinterpret_cast<const std::byte*>(view.bytes.data()) + from * width, run * width,
                bytes.begin() + done * width);
  }
  for (auto at = bytes.begin(); view.big_endian && at != bytes.end(); at += width) {
    std::reverse(at, at + width);
  }
  return bytes;
}

template <class Narrow>
void widen(Tensor& tensor) {
  Tensor wide = Tensor::zeros(DType::i32, tensor.shape);
  std::ranges::copy(tensor.as<Narrow>(), wide.as<std::int32_t>().begin());
  tensor = std::move(wide);
}

}  // namespace

std::uint64_t most_unpacked(std::uint64_t file_bytes) {
  return kAlwaysAllowed + kMostTimesLarger * file_bytes;
}

void refuse_size(std::uint64_t file_bytes) {
  throw BadInput("its tensors take over {} bytes, the limit for a file of {}. It may be damaged",
                 most_unpacked(file_bytes), file_bytes);
}

std::size_t element_size(std::string_view storage_class) {
  const std::size_t size = element_named(storage_class).size;
  if (size == 0) damaged(shown(storage_class) + " is no storage of PyTorch's");
  return size;
}

bool Arrays::is_array(const Object& object) const {
  const Object& inner = unwrapped(object);
  if (inner.kind == Kind::persistent) return !store_.tensors.empty();
  return is_numpy(inner) || inner.made_by("torch").starts_with("_rebuild_");
}

View Arrays::torch_view(const Object& tensor, const std::string& name) const {
  if (tensor.kind == Kind::persistent) {
    const auto found = store_.tensors.find(tensor.arguments->as_key());
    if (found == store_.tensors.end()) damaged("it lacks the data of " + shown(name));
    return found->second;
  }
  // A subclass of Tensor passes on the call that makes a plain one.
  const Object call = tensor.made_by("torch").starts_with("_rebuild_from_type")
                          ? Object{.maker = &tensor.argument(0), .arguments = &tensor.argument(2)}
                          : Object{.maker = tensor.maker, .arguments = tensor.arguments};
  const std::string_view maker = call.made_by("torch");
  if (maker != "_rebuild_tensor" && maker != "_rebuild_tensor_v2") refuse_kind(name, maker);
  const Object& id = call.argument(0);
  if (id.kind != Kind::persistent || !store_.storage) {
    throw BadInput("its tensors were pickled without torch.save. Save them again with it");
  }
  // The id is ("storage", class, key, device, size), and in old files also (key, offset, size) of a
  // part of that storage.
  View view{.type = id.argument(1).text,
            .bytes = store_.storage(id.argument(2).as_key()),
            .offset = call.argument(1).as_integer(),
            .shape = call.argument(2).as_integers(),
            .strides = call.argument(3).as_integers()};
  Cursor part(view.bytes);
  part.take(static_cast<std::uint64_t>(id.argument(5)[1].integer), element_size(view.type));
  view.bytes = part.rest();
  return view;
}

Tensor Arrays::read(const Object& object, const std::string& name) {
  const Object& inner = unwrapped(object);
  std::string decoded;
  const View view = is_numpy(inner) ? numpy_view(inner, decoded) : torch_view(inner, name);
  const Element element = element_named(view.type);
  if (!element.dtype) refuse_kind(name, view.type);

  const Index count = checked_count(view, element.size, name);
  const std::uint64_t most = most_unpacked(file_bytes_);
  unpacked_ += decoded.size() + std::min<std::uint64_t>(count, most + 1) * size_of(*element.dtype);
  if (unpacked_ > most) refuse_size(file_bytes_);

  Tensor tensor{*element.dtype, view.shape, gathered(view, count, element.size)};
  if (tensor.dtype == DType::i32 && element.size == 1) widen<std::int8_t>(tensor);
  if (tensor.dtype == DType::i32 && element.size == 2) widen<std::int16_t>(tensor);
  return tensor;
}

}  // namespace lockstep::io::weights
