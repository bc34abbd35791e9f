#include "io/weights/pickle.hpp"

#include <charconv>
#include <cstring>
#include <unordered_map>
#include <utility>

namespace lockstep::io::weights {
namespace {

using Kind = Object::Kind;

constexpr std::size_t kMaxObjects = 1'000'000;
constexpr std::size_t kMaxInstructions = 4'000'000;

/// As Python's pickletools names them.
enum class Opcode : std::uint8_t {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  pop = '0',
  pop_mark = '1',
  dup = '2',
  binbytes = 'B',
  short_binbytes = 'C',
  binfloat = 'G',
  int_text = 'I',
  binint = 'J',
  binint1 = 'K',
  long_text = 'L',
  binint2 = 'M',
  none = 'N',
  binpersid = 'Q',
  reduce = 'R',
  binstring = 'T',
  short_binstring = 'U',
  binunicode = 'X',
  empty_list = ']',
  append = 'a',
  build = 'b',
  global = 'c',
  appends = 'e',
  binget = 'h',
  long_binget = 'j',
  obj = 'o',
  binput = 'q',
  long_binput = 'r',
  setitem = 's',
  tuple = 't',
  setitems = 'u',
  empty_dict = '}',
  proto = 0x80,
  newobj = 0x81,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8a,
  long4 = 0x8b,
  short_binunicode = 0x8c,
  binunicode8 = 0x8d,
  binbytes8 = 0x8e,
  empty_set = 0x8f,
  additems = 0x90,
  frozenset = 0x91,
  newobj_ex = 0x92,
  stack_global = 0x93,
  memoize = 0x94,
  frame = 0x95,
  bytearray8 = 0x96,
  readonly_buffer = 0x98
};

/// From little-endian two's complement.
Object long_from(std::string_view bytes) {
  if (bytes.size() > sizeof(Index)) return {.kind = Kind::other_number};
  Index value = !bytes.empty() && (static_cast<unsigned char>(bytes.back()) & 0x80U) != 0 ? -1 : 0;
  std::memcpy(&value, bytes.data(), bytes.size());
  return {.kind = Kind::integer, .integer = value};
}

/// Python 2 writes integers beyond 32 bits in decimal.
Object long_from_text(std::string_view digits) {
  Object number{.kind = Kind::integer};
  if (std::from_chars(digits.data(), digits.data() + digits.size(), number.integer).ec !=
      std::errc()) {
    number.kind = Kind::other_number;
  }
  return number;
}

/// The stack machine that one pickle drives.
class Machine {
 public:
  Machine(Cursor& input, std::deque<Object>& objects) : input_(&input), objects_(&objects) {}

  /// Runs one instruction. Returns false once the pickle has stopped.
  bool step() {
    const auto opcode = input_->read<Opcode>();
    if (opcode == Opcode::stop) return false;
    if (!number(opcode) && !text(opcode) && !container(opcode) && !request(opcode) &&
        !bookkeeping(opcode)) {
      damaged(fmt::format("its pickle has the unknown instruction {:#04x}",
                          static_cast<unsigned>(opcode)));
    }
    return true;
  }

  Object& top() {
    if (stack_.empty()) damaged("its pickle takes from an empty stack");
    return *stack_.back();
  }

 private:
  // Each of the five says whether the opcode is one of its own.

  bool number(Opcode opcode) {
    switch (opcode) {
      case Opcode::none:
        return push({});
      case Opcode::newtrue:
      case Opcode::newfalse:
        return push_integer(opcode == Opcode::newtrue ? 1 : 0);
      case Opcode::binint:
        return push_integer(input_->read<std::int32_t>());
      case Opcode::binint1:
        return push_integer(input_->read<std::uint8_t>());
      case Opcode::binint2:
        return push_integer(input_->read<std::uint16_t>());
      case Opcode::long1:
        return push(long_from(counted<std::uint8_t>()));
      case Opcode::long4:
        return push(long_from(counted<std::uint32_t>()));
      case Opcode::int_text:
      case Opcode::long_text:
        return push(long_from_text(input_->line()));
      case Opcode::binfloat:
        input_->take(sizeof(double));
        return push({.kind = Kind::other_number});
      default:
        return false;
    }
  }

  bool text(Opcode opcode) {
    switch (opcode) {
      case Opcode::short_binstring:
      case Opcode::short_binbytes:
      case Opcode::short_binunicode:
        return push({.kind = Kind::text, .text = counted<std::uint8_t>()});
      case Opcode::binstring:
      case Opcode::binbytes:
      case Opcode::binunicode:
        return push({.kind = Kind::text, .text = counted<std::uint32_t>()});
      case Opcode::binbytes8:
      case Opcode::binunicode8:
      case Opcode::bytearray8:
        return push({.kind = Kind::text, .text = counted<std::uint64_t>()});
      default:
        return false;
    }
  }

  bool container(Opcode opcode) {
    switch (opcode) {
      case Opcode::empty_dict:
        return push({.kind = Kind::dict});
      case Opcode::empty_tuple:
      case Opcode::empty_list:
      case Opcode::empty_set:
        return push({.kind = Kind::sequence});
      case Opcode::tuple1:
      case Opcode::tuple2:
      case Opcode::tuple3:
        return push({.kind = Kind::sequence,
                     .items = pop(1 + static_cast<std::size_t>(opcode) -
                                  static_cast<std::size_t>(Opcode::tuple1))});
      case Opcode::tuple:
      case Opcode::frozenset:
        return push({.kind = Kind::sequence, .items = pop_marked()});
      case Opcode::append:
        return fill(pop(1));
      case Opcode::setitem:
        return fill(pop(2));
      case Opcode::appends:
      case Opcode::additems:
      case Opcode::setitems:
        return fill(pop_marked());
      default:
        return false;
    }
  }

  /// Handles the opcodes that would run code in Python, by recording what they ask for.
  bool request(Opcode opcode) {
    switch (opcode) {
      case Opcode::global: {
        const std::string_view module = input_->line();
        return push({.kind = Kind::global, .text = input_->line(), .module = module});
      }
      case Opcode::stack_global: {
        const auto names = pop(2);
        return push({.kind = Kind::global, .text = names[1]->text, .module = names[0]->text});
      }
      case Opcode::reduce:
      case Opcode::newobj:
      case Opcode::newobj_ex: {
        const auto call = pop(opcode == Opcode::newobj_ex ? 3 : 2);
        return push({.kind = Kind::instance, .maker = call[0], .arguments = call[1]});
      }
      case Opcode::obj:
        pop_marked();
        return push({.kind = Kind::instance});
      case Opcode::build: {
        const Object* state = pop(1)[0];
        top().state = state;
        return true;
      }
      case Opcode::binpersid:
        return push({.kind = Kind::persistent, .arguments = pop(1)[0]});
      default:
        return false;
    }
  }

  bool bookkeeping(Opcode opcode) {
    switch (opcode) {
      case Opcode::proto:
      case Opcode::frame:
        input_->take(opcode == Opcode::proto ? 1 : sizeof(std::uint64_t));
        return true;
      case Opcode::readonly_buffer:
        return true;
      case Opcode::mark:
        marks_.push_back(stack_.size());
        return true;
      case Opcode::pop:
        pop(1);
        return true;
      case Opcode::pop_mark:
        pop_marked();
        return true;
      case Opcode::dup:
        stack_.push_back(&top());
        return true;
      case Opcode::memoize:
        return remember(memo_.size());
      case Opcode::binput:
        return remember(input_->read<std::uint8_t>());
      case Opcode::long_binput:
        return remember(input_->read<std::uint32_t>());
      case Opcode::binget:
        return recall(input_->read<std::uint8_t>());
      case Opcode::long_binget:
        return recall(input_->read<std::uint32_t>());
      default:
        return false;
    }
  }

  /// Bytes that follow their count.
  template <class Count>
  std::string_view counted() {
    return input_->take(input_->read<Count>());
  }

  bool push(Object object) {
    stack_.push_back(&objects_->emplace_back(std::move(object)));
    return true;
  }

  bool push_integer(Index value) { return push({.kind = Kind::integer, .integer = value}); }

  std::vector<const Object*> pop(std::size_t count) {
    if (count > stack_.size()) damaged("its pickle takes from an empty stack");
    std::vector<const Object*> taken(stack_.end() - static_cast<std::ptrdiff_t>(count),
                                     stack_.end());
    stack_.resize(stack_.size() - count);
    return taken;
  }

  std::vector<const Object*> pop_marked() {
    if (marks_.empty() || marks_.back() > stack_.size()) damaged("its pickle lacks a mark");
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return pop(count);
  }

  bool fill(const std::vector<const Object*>& items) {
    top().items.insert(top().items.end(), items.begin(), items.end());
    return true;
  }

  bool remember(std::size_t slot) {
    memo_[slot] = &top();
    return true;
  }

  bool recall(std::size_t slot) {
    const auto found = memo_.find(slot);
    if (found == memo_.end()) damaged("its pickle refers to an object that it does not hold");
    stack_.push_back(found->second);
    return true;
  }

  Cursor* input_;
  std::deque<Object>* objects_;
  std::vector<Object*> stack_;
  std::vector<std::size_t> marks_;
  std::unordered_map<std::size_t, Object*> memo_;
};

}  // namespace

const Object& Unpickler::load(Cursor& cursor) {
  Machine machine(cursor, objects_);
  while (machine.step()) {
    if (++instructions_ > kMaxInstructions || objects_.size() > kMaxObjects) {
      throw BadInput(
          "its pickle is over the limit of {} objects or {} instructions. Save the model's "
          "state_dict alone",
          kMaxObjects, kMaxInstructions);
    }
  }
  return machine.top();
}

}  // namespace lockstep::io::weights
