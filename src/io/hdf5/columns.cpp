// The library lays out a skeleton with holes for the columns, which are then copied in. So it
// writes only a few bytes itself, and a full disk is as ordinary a Failure as with other files.

#include "lockstep/io/hdf5/columns.hpp"

#include <algorithm>
#include <array>

#include "lockstep/base/activity.hpp"

#include "io/hdf5/checksum_header.hpp"
#include "io/hdf5/library.hpp"

namespace lockstep::io {
namespace {

using hdf5::check;
using hdf5::Handle;

Handle create_dataset(hid_t file, const std::string& name, DType dtype, const Shape& shape) {
  const std::vector<hsize_t> dimensions(shape.begin(), shape.end());
  const Handle space(H5Screate_simple(static_cast<int>(shape.size()), dimensions.data(), nullptr));
  const Handle properties(H5Pcreate(H5P_DATASET_CREATE));
  check(H5Pset_obj_track_times(*properties, false));
  check(H5Pset_fill_time(*properties, H5D_FILL_TIME_NEVER));
  return Handle(H5Dcreate2(file, name.c_str(), *hdf5::number_type(dtype), *space, H5P_DEFAULT,
                           *properties, H5P_DEFAULT));
}

/// A dataset gets its place when its first element is written.
std::uint64_t place(hid_t dataset) {
  const Handle space(H5Dget_space(dataset));
  const std::array<hsize_t, H5S_MAX_RANK> origin{};
  check(H5Sselect_elements(*space, H5S_SELECT_SET, 1, origin.data()));
  const int zero = 0;
  check(H5Dwrite(dataset, H5T_NATIVE_INT, *Handle(H5Screate(H5S_SCALAR)), *space, H5P_DEFAULT,
                 &zero));
  return H5Dget_offset(dataset);
}

std::vector<std::byte> bytes_of(const InputFile& file, std::uint64_t begin, std::uint64_t end) {
  std::vector<std::byte> bytes(end - begin);
  file.read(begin, bytes);
  return bytes;
}

void copy(const InputFile& from, std::uint64_t begin, std::uint64_t end, AtomicFile& to) {
  constexpr std::uint64_t kPiece = std::uint64_t{1} << 20U;
  for (; begin < end; begin += kPiece) {
    to.append(bytes_of(from, begin, std::min(end, begin + kPiece)));
    note_progress();
  }
}

}  // namespace

void Hdf5Columns::append(const std::string& name, DType dtype, const Shape& row,
                         std::span<const std::byte> bytes) {
  Column& column = columns_[name];
  if (!column.file) column = {dtype, row, std::make_unique<AtomicFile>(scratch_ / "column")};
  column.file->append(bytes);
  column.bytes += bytes.size();
}

std::map<std::uint64_t, Hdf5Columns::Column*> Hdf5Columns::reserve(
    const std::filesystem::path& file) {
  const auto held = hdf5::lock();
  const Handle access(H5Pcreate(H5P_FILE_ACCESS));
  check(H5Pset_file_locking(*access, false, true));
  const Handle skeleton(H5Fopen(file.c_str(), H5F_ACC_RDWR, *access));
  // All descriptions first, so that none lies between the columns.
  std::vector<std::pair<Handle, Column*>> datasets;
  for (auto& [name, column] : columns_) {
    Shape shape = column.row;
    shape.insert(shape.begin(),
                 static_cast<Index>(column.bytes / size_of(column.dtype)) / element_count(shape));
    datasets.emplace_back(create_dataset(*skeleton, name, column.dtype, shape), &column);
  }
  std::map<std::uint64_t, Column*> places;
  for (const auto& [dataset, column] : datasets) {
    if (column->bytes > 0) places[place(*dataset)] = column;
  }
  check(H5Fflush(*skeleton, H5F_SCOPE_GLOBAL));
  return places;
}

void Hdf5Columns::save(Hdf5Writer& rest, const std::filesystem::path& path) {
  const std::filesystem::path layout = scratch_ / "skeleton";
  rest.save(layout);
  const std::map<std::uint64_t, Column*> places = reserve(layout);
  const InputFile skeleton(layout);
  std::uint64_t begin = skeleton.size();
  std::uint64_t end = begin;
  if (!places.empty()) {
    begin = places.begin()->first;
    end = places.rbegin()->first + places.rbegin()->second->bytes;
  }

  AtomicFile file(path);
  file.append(hdf5::make_checksum_header(bytes_of(skeleton, hdf5::kChecksumHeaderSize, begin),
                                         end - begin, bytes_of(skeleton, end, skeleton.size())));
  std::uint64_t done = hdf5::kChecksumHeaderSize;
  for (const auto& [offset, column] : places) {
    copy(skeleton, done, offset, file);
    copy(column->file->read_back(), 0, column->bytes, file);
    column->file.reset();
    done = offset + column->bytes;
  }
  copy(skeleton, done, skeleton.size(), file);
  file.commit();
}

}  // namespace lockstep::io
