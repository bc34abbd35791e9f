#include <algorithm>
#include <array>

#include "lockstep/base/error.hpp"
#include "lockstep/io/hdf5.hpp"

#include "io/hdf5/checksum_header.hpp"
#include "io/hdf5/library.hpp"

namespace lockstep::io {
namespace {

using hdf5::check;
using hdf5::Handle;

// Wherever the library would copy the image, these callbacks hand it the original.
Handle open_in_place(const hdf5::Image& image) {
  using Operation = H5FD_file_image_op_t;
  H5FD_file_image_callbacks_t lend{
      .image_malloc = [](std::size_t, Operation, void* bytes) { return bytes; },
      .image_memcpy = [](void* to, const void*, std::size_t, Operation, void*) { return to; },
      .image_realloc = [](void*, std::size_t, Operation, void*) -> void* { return nullptr; },
      .image_free = [](void*, Operation, void*) { return herr_t{0}; },
      .udata_copy = [](void* bytes) { return bytes; },
      .udata_free = [](void*) { return herr_t{0}; },
      .udata = image.bytes.get()};
  const auto held = hdf5::lock();
  const Handle access = hdf5::in_memory_access();
  check(H5Pset_file_image_callbacks(*access, &lend));
  check(H5Pset_file_image(*access, image.bytes.get(), image.size));
  return Handle(H5Fopen(hdf5::in_memory_name().c_str(), H5F_ACC_RDONLY, *access));
}

Shape shape_of(const Handle& dataset) {
  const Handle space(H5Dget_space(*dataset));
  std::vector<hsize_t> dimensions(check(H5Sget_simple_extent_ndims(*space)));
  check(H5Sget_simple_extent_dims(*space, dimensions.data(), nullptr));
  return {dimensions.begin(), dimensions.end()};
}

Extent extent_in_image(const Handle& dataset) {
  const hsize_t size = H5Dget_storage_size(*dataset);
  return {size == 0 ? 0 : H5Dget_offset(*dataset), size};
}

template <class Info>
herr_t collect_name(hid_t /*owner*/, const char* name, const Info* /*info*/, void* names) {
  static_cast<std::vector<std::string>*>(names)->emplace_back(name);
  return 0;
}

std::string take_string(char* text) {
  const std::unique_ptr<char, herr_t (*)(void*)> owned(text, H5free_memory);
  return text == nullptr ? "" : text;
}

template <class T>
T read_scalar(const Handle& attribute, const Handle& type) {
  T value{};
  check(H5Aread(*attribute, *type, static_cast<void*>(&value)));
  return value;
}

}  // namespace

struct Hdf5Reader::State {
  std::shared_ptr<const InputFile> source;
  hdf5::Image image;
  Handle file;

  explicit State(const std::filesystem::path& path)
      : source(std::make_shared<InputFile>(path)),
        image(hdf5::read_checked(*source)),
        file(open_in_place(image)) {}

  std::string path() const { return source->path(); }

  Handle open_dataset(const std::string& name) const {
    const hid_t dataset = H5Dopen2(*file, name.c_str(), H5P_DEFAULT);
    if (dataset < 0) throw BadInput("{} has no dataset {}", path(), name);
    return Handle(dataset);
  }

  DType dtype_of(const std::string& name) const {
    const Handle type(H5Dget_type(*open_dataset(name)));
    for (const DType dtype :
         {DType::f32, DType::f64, DType::i64, DType::i32, DType::u8, DType::bf16, DType::f16}) {
      if (check(H5Tequal(*type, *hdf5::number_type(dtype))) > 0) return dtype;
    }
    throw BadInput("{}: the dataset {} does not hold numbers", path(), name);
  }
};

Hdf5Reader::Hdf5Reader(const std::filesystem::path& path) : state_(std::make_unique<State>(path)) {}
Hdf5Reader::~Hdf5Reader() = default;
Hdf5Reader::Hdf5Reader(Hdf5Reader&&) noexcept = default;
Hdf5Reader& Hdf5Reader::operator=(Hdf5Reader&&) noexcept = default;

bool Hdf5Reader::contains(const std::string& name) const {
  const auto held = hdf5::lock();
  return hdf5::exists(*state_->file, name);
}

std::vector<std::string> Hdf5Reader::datasets(const std::string& group) const {
  const auto held = hdf5::lock();
  std::vector<std::string> names;
  if (!contains(group)) return names;
  const Handle top(H5Oopen(*state_->file, group.c_str(), H5P_DEFAULT));
  if (H5Iget_type(*top) != H5I_GROUP) return names;
  check(H5Lvisit(*top, H5_INDEX_NAME, H5_ITER_INC, collect_name<H5L_info_t>, &names));
  std::erase_if(names, [&](const std::string& name) {
    return H5Iget_type(*Handle(H5Oopen(*top, name.c_str(), H5P_DEFAULT))) != H5I_DATASET;
  });
  std::ranges::sort(names);
  return names;
}

Tensor Hdf5Reader::read(const std::string& name) const {
  const auto held = hdf5::lock();
  return read_as(name, state_->dtype_of(name));
}

Tensor Hdf5Reader::read_as(const std::string& name, DType dtype) const {
  const auto held = hdf5::lock();
  const DType stored = state_->dtype_of(name);
  const Handle dataset = state_->open_dataset(name);
  Tensor tensor = Tensor::zeros(dtype, shape_of(dataset));
  if (tensor.bytes.empty()) return tensor;

  const Extent bulk = state_->image.skipped;
  if (bulk.size > 0 && extent_in_image(dataset).offset == bulk.offset) {
    if (dtype != stored) throw BadInput("{}: the dataset {} holds bytes", state_->path(), name);
    state_->source->read(hdf5::kChecksumHeaderSize + bulk.offset, tensor.bytes);
  } else {
    check(H5Dread(*dataset, *hdf5::number_type(dtype), H5S_ALL, H5S_ALL, H5P_DEFAULT,
                  tensor.bytes.data()));
  }
  return tensor;
}

std::vector<std::string> Hdf5Reader::read_strings(const std::string& name) const {
  const auto held = hdf5::lock();
  const Handle dataset = state_->open_dataset(name);
  if (H5Tget_class(*Handle(H5Dget_type(*dataset))) != H5T_STRING) {
    throw BadInput("{}: the dataset {} does not hold text", state_->path(), name);
  }
  std::vector<char*> pointers(element_count(shape_of(dataset)));
  if (pointers.empty()) return {};
  check(H5Dread(*dataset, *hdf5::string_type(), H5S_ALL, H5S_ALL, H5P_DEFAULT,
                static_cast<void*>(pointers.data())));
  std::vector<std::string> strings(pointers.size());
  std::ranges::transform(pointers, strings.begin(), take_string);
  return strings;
}

bool Hdf5Reader::has_attribute(const std::string& object, const std::string& name) const {
  const auto held = hdf5::lock();
  return H5Aexists_by_name(*state_->file, object.c_str(), name.c_str(), H5P_DEFAULT) > 0;
}

std::vector<std::string> Hdf5Reader::attribute_names(const std::string& object) const {
  const auto held = hdf5::lock();
  std::vector<std::string> names;
  if (!contains(object)) return names;
  check(H5Aiterate_by_name(*state_->file, object.c_str(), H5_INDEX_NAME, H5_ITER_INC, nullptr,
                           collect_name<H5A_info_t>, &names, H5P_DEFAULT));
  return names;
}

Attribute Hdf5Reader::attribute(const std::string& object, const std::string& name) const {
  const auto held = hdf5::lock();
  if (!has_attribute(object, name)) {
    throw BadInput("{} has no attribute {} on {}", state_->path(), name, object);
  }
  const Handle found(
      H5Aopen_by_name(*state_->file, object.c_str(), name.c_str(), H5P_DEFAULT, H5P_DEFAULT));
  switch (H5Tget_class(*Handle(H5Aget_type(*found)))) {
    case H5T_STRING:
      return take_string(read_scalar<char*>(found, hdf5::string_type()));
    case H5T_INTEGER:
      return read_scalar<std::int64_t>(found, hdf5::number_type(DType::i64));
    case H5T_ENUM:
      return read_scalar<bool>(found, hdf5::bool_type());
    default:
      return read_scalar<double>(found, hdf5::number_type(DType::f64));
  }
}

Attribute Hdf5Reader::attribute_like(const std::string& object, const std::string& name,
                                     const Attribute& example) const {
  constexpr std::array kKinds{"text", "an integer", "a real number", "true or false"};
  Attribute value = attribute(object, name);
  if (value.index() != example.index()) {
    throw BadInput("{}: the attribute {} on {} is {}, but should be {}", state_->path(), name,
                   object, kKinds.at(value.index()), kKinds.at(example.index()));
  }
  return value;
}

Extent Hdf5Reader::extent(const std::string& name) const {
  const auto held = hdf5::lock();
  const Extent found = extent_in_image(state_->open_dataset(name));
  return {hdf5::kChecksumHeaderSize + found.offset, found.size};
}

std::shared_ptr<const InputFile> Hdf5Reader::file() const {
  return state_->source;
}

}  // namespace lockstep::io
