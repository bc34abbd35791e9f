#include "lockstep/base/error.hpp"
#include "lockstep/io/hdf5.hpp"

#include "io/hdf5/checksum_header.hpp"
#include "io/hdf5/library.hpp"

namespace lockstep::io {
namespace {

using hdf5::check;
using hdf5::Handle;

Handle without_timestamps(hid_t property_class) {
  Handle properties(H5Pcreate(property_class));
  check(H5Pset_obj_track_times(*properties, false));
  return properties;
}

std::string parent_of(const std::string& name) {
  const std::size_t slash = name.rfind('/');
  return slash == std::string::npos ? "" : name.substr(0, slash);
}

// One by one, since groups that the library makes on the way may carry timestamps.
void make_groups(hid_t file, const std::string& name) {
  if (name.empty() || hdf5::exists(file, name)) return;
  make_groups(file, parent_of(name));
  const Handle group(H5Gcreate2(file, name.c_str(), H5P_DEFAULT,
                                *without_timestamps(H5P_GROUP_CREATE), H5P_DEFAULT));
}

void write_dataset(hid_t file, const std::string& name, const Handle& type, const Shape& shape,
                   const void* data) {
  if (hdf5::exists(file, name)) throw Failure("the dataset {} is written twice", name);
  make_groups(file, parent_of(name));
  const std::vector<hsize_t> dimensions(shape.begin(), shape.end());
  const Handle space(H5Screate_simple(static_cast<int>(shape.size()), dimensions.data(), nullptr));
  const Handle dataset(H5Dcreate2(file, name.c_str(), *type, *space, H5P_DEFAULT,
                                  *without_timestamps(H5P_DATASET_CREATE), H5P_DEFAULT));
  if (element_count(shape) > 0) {
    check(H5Dwrite(*dataset, *type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data));
  }
}

void write_attribute(hid_t object, const std::string& name, const Handle& type, const void* data) {
  if (check(H5Aexists(object, name.c_str())) > 0) check(H5Adelete(object, name.c_str()));
  const Handle space(H5Screate(H5S_SCALAR));
  const Handle attribute(H5Acreate2(object, name.c_str(), *type, *space, H5P_DEFAULT, H5P_DEFAULT));
  check(H5Awrite(*attribute, *type, data));
}

std::vector<std::byte> image_of(hid_t file) {
  const auto held = hdf5::lock();
  check(H5Fflush(file, H5F_SCOPE_GLOBAL));
  std::vector<std::byte> image(check(H5Fget_file_image(file, nullptr, 0)));
  check(H5Fget_file_image(file, image.data(), image.size()));
  return image;
}

}  // namespace

struct Hdf5Writer::State {
  Handle file;
};

Hdf5Writer::Hdf5Writer() : state_(std::make_unique<State>()) {
  const auto held = hdf5::lock();
  state_->file = Handle(H5Fcreate(hdf5::in_memory_name().c_str(), H5F_ACC_TRUNC,
                                  *without_timestamps(H5P_FILE_CREATE), *hdf5::in_memory_access()));
}

Hdf5Writer::~Hdf5Writer() = default;
Hdf5Writer::Hdf5Writer(Hdf5Writer&&) noexcept = default;
Hdf5Writer& Hdf5Writer::operator=(Hdf5Writer&&) noexcept = default;

void Hdf5Writer::write(const std::string& name, DType dtype, const Shape& shape,
                       std::span<const std::byte> bytes) {
  if (element_count(shape) * size_of(dtype) != bytes.size()) {
    throw Failure("{} bytes do not fill {}, which is {} {}", bytes.size(), name, to_string(dtype),
                  to_string(shape));
  }
  const auto held = hdf5::lock();
  write_dataset(*state_->file, name, hdf5::number_type(dtype), shape, bytes.data());
}

void Hdf5Writer::write(const std::string& name, const std::vector<std::string>& strings) {
  std::vector<const char*> pointers;
  pointers.reserve(strings.size());
  for (const std::string& text : strings) pointers.push_back(text.c_str());
  const auto held = hdf5::lock();
  write_dataset(*state_->file, name, hdf5::string_type(), {std::ssize(strings)},
                static_cast<const void*>(pointers.data()));
}

void Hdf5Writer::set_attribute(const std::string& object, const std::string& name,
                               const Attribute& value) {
  const auto held = hdf5::lock();
  make_groups(*state_->file, object);
  const Handle owner(H5Oopen(*state_->file, object.c_str(), H5P_DEFAULT));
  if (const auto* text = std::get_if<std::string>(&value)) {
    const char* pointer = text->c_str();
    write_attribute(*owner, name, hdf5::string_type(), static_cast<const void*>(&pointer));
  } else if (const auto* integer = std::get_if<std::int64_t>(&value)) {
    write_attribute(*owner, name, hdf5::number_type(DType::i64), integer);
  } else if (const auto* real = std::get_if<double>(&value)) {
    write_attribute(*owner, name, hdf5::number_type(DType::f64), real);
  } else {
    write_attribute(*owner, name, hdf5::bool_type(), &std::get<bool>(value));
  }
}

void Hdf5Writer::save(const std::filesystem::path& path, const std::filesystem::path& previous,
                      const std::filesystem::path& like) {
  const std::vector<std::byte> image = image_of(*state_->file);
  // HDF5 finds an image behind a user block by itself: its addresses are relative.
  AtomicFile file(path, like);
  file.append(hdf5::make_checksum_header(image, Extent{}));
  file.append(image);
  file.commit(previous);
}

}  // namespace lockstep::io
