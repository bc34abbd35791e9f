#include "io/weights/containers.hpp"

#include "io/weights/arrays.hpp"
#include "io/weights/zip.hpp"

namespace lockstep::io::weights {
namespace {

/// Storages by key, in views that have only type and bytes.
using Storages = std::map<std::string, View>;

const View& storage_at(const Storages& storages, const std::string& key) {
  const auto found = storages.find(key);
  if (found == storages.end()) damaged("it lacks the storage " + shown(key));
  return found->second;
}

/// A count of elements, and then these.
View read_storage(Cursor& cursor, std::string_view type) {
  const auto count = cursor.read<std::uint64_t>();
  return {.type = type, .bytes = cursor.take(count, element_size(type))};
}

NamedTensors model_in(const Object& saved, Store store, std::string_view bytes) {
  Arrays arrays(std::move(store), bytes.size());
  return find_model(saved, arrays);
}

/// After the magic number: a version, facts about the system, what was saved, the storages' keys,
/// and their data in that order.
NamedTensors read_torch_legacy(Unpickler& unpickler, Cursor& cursor, std::string_view bytes) {
  unpickler.load(cursor);
  unpickler.load(cursor);
  const Object& saved = unpickler.load(cursor);
  Storages declared;
  for (const Object& object : unpickler.objects()) {
    if (object.kind == Object::Kind::persistent && object.argument(0).text == "storage") {
      declared[object.argument(2).as_key()].type = object.argument(1).text;
    }
  }
  Storages storages;
  for (const Object* item : unpickler.load(cursor).items) {
    const std::string key = item->as_key();
    storages[key] = read_storage(cursor, storage_at(declared, key).type);
  }
  const auto storage = [&](const std::string& key) { return storage_at(storages, key).bytes; };
  return model_in(saved, {.storage = storage}, bytes);
}

/// A count; (key, device, class) and the data of each; then (key, whole, offset, size) of parts.
Storages read_tar_storages(Unpickler& unpickler, Cursor cursor) {
  Storages storages;
  for (Index left = unpickler.load(cursor).as_integer(); left > 0; --left) {
    const Object& id = unpickler.load(cursor);
    storages[id[0].as_key()] = read_storage(cursor, id[2].text);
  }
  for (const Object* part : unpickler.load(cursor).items) {
    View view = storage_at(storages, (*part)[1].as_key());
    Cursor whole(view.bytes);
    whole.take(static_cast<std::uint64_t>((*part)[2].as_integer()), element_size(view.type));
    view.bytes = whole.rest();
    storages[(*part)[0].as_key()] = view;
  }
  return storages;
}

/// A count; then for each (key, storage, class), its rank, shape, strides and offset.
std::map<std::string, View> read_tar_tensors(Unpickler& unpickler, Cursor cursor,
                                             const Storages& storages) {
  std::map<std::string, View> tensors;
  for (Index left = unpickler.load(cursor).as_integer(); left > 0; --left) {
    const Object& id = unpickler.load(cursor);
    View view = storage_at(storages, id[1].as_key());
    const auto rank = cursor.read<std::uint32_t>();
    cursor.take(4);
    if (rank > kMaxDimensions) damaged("a shape is not valid");
    for (Shape* sizes : {&view.shape, &view.strides}) {
      for (std::uint32_t i = 0; i < rank; ++i) sizes->push_back(cursor.read<Index>());
    }
    view.offset = cursor.read<Index>();
    tensors[id[0].as_key()] = std::move(view);
  }
  return tensors;
}

}  // namespace

NamedTensors read_torch_zip(std::string_view bytes) {
  constexpr std::string_view kPickle = "/data.pkl";
  Zip zip(bytes);
  const std::string_view name = zip.ending_in(kPickle);
  if (name.empty()) {
    throw BadInput("it is a zip archive, but not torch.save's. Unpack it, and name the weights");
  }
  const std::string folder(name.substr(0, name.size() - kPickle.size()));
  if (zip.has(folder + "/constants.pkl")) {
    throw BadInput(
        "it is a TorchScript program. Save its weights with "
        "torch.save(torch.jit.load(FILE).state_dict(), NEW_FILE)");
  }
  if (zip.has(folder + "/byteorder") && zip.read(folder + "/byteorder") != "little") {
    throw BadInput("it was written on a big-endian host. Load and save it on a little-endian one");
  }
  Unpickler unpickler;
  Cursor cursor(zip.read(name));
  const auto storage = [&](const std::string& key) { return zip.read(folder + "/data/" + key); };
  return model_in(unpickler.load(cursor), {.storage = storage}, bytes);
}

NamedTensors read_torch_tar(std::string_view bytes, const TarIndex& members) {
  const auto open = [&](const std::string& name) {
    const auto member = members.find(name);
    if (member == members.end()) {
      throw BadInput(
          "it is a tar archive, but not torch.save's. Unpack it, and name the weights. Paddle's "
          "older files, one for each variable, are not read: take the .pdparams of the same model");
    }
    return Cursor(Cursor(bytes, static_cast<std::uint64_t>(member->second.offset))
                      .take(static_cast<std::uint64_t>(member->second.size)));
  };
  Unpickler unpickler;
  const Storages storages = read_tar_storages(unpickler, open("storages"));
  Store store{.tensors = read_tar_tensors(unpickler, open("tensors"), storages)};
  Cursor cursor = open("pickle");
  return model_in(unpickler.load(cursor), std::move(store), bytes);
}

NamedTensors read_pickles(std::string_view bytes) {
  constexpr std::string_view kTorchMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  Unpickler unpickler;
  Cursor cursor(bytes);
  const Object& first = unpickler.load(cursor);
  const std::string_view read = bytes.substr(0, bytes.size() - cursor.rest().size());
  if (first.kind == Object::Kind::other_number &&
      read.find(kTorchMagic) != std::string_view::npos) {
    return read_torch_legacy(unpickler, cursor, bytes);
  }
  return model_in(first, {}, bytes);
}

}  // namespace lockstep::io::weights
