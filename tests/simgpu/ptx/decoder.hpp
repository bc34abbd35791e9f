#pragma once

#include <deque>
#include <optional>

#include "simgpu/ptx/lanewise.hpp"
#include "simgpu/ptx/syntax.hpp"

namespace simgpu::ptx {

struct Type {
  enum Kind { bits, unsigned_integer, signed_integer, floating, bfloat, predicate };

  bool wide() const { return size == 64; }
  bool is_float() const { return kind == floating || kind == bfloat; }
  bool operator==(const Type&) const = default;

  Kind kind;
  int size;  ///< In bits.
  bool pair = false;
};

inline constexpr Type kB32{Type::bits, 32};
inline constexpr Type kB64{Type::bits, 64};
inline constexpr Type kU32{Type::unsigned_integer, 32};
inline constexpr Type kF32{Type::floating, 32};
inline constexpr Type kPredicate{Type::predicate, 1};

/// What a name stands for. A register's `value` is its slot, and a variable's is its address.
struct Symbol {
  std::optional<Space> space;
  std::uint64_t value = 0;
  Type type{};
};

struct Place {
  Space space;
  Slot base;  ///< 64 bits wide.
  std::int64_t offset;
};

/// Turns a kernel, with its calls inlined, into a Program. An opcode's function reads the
/// statement from the public members, and emits one or more instructions for it.
class Decoder {
 public:
  using Opcodes = std::map<std::string, void (*)(Decoder&)>;

  /// `globals` holds the module's variables in device memory.
  static Program decode(const Source& source, const std::map<std::string, Symbol>& globals,
                        const std::string& kernel);

  /// Says whether the statement has the modifier. One that nobody takes is an error.
  bool take(std::string_view modifier);
  /// The index of the first of these that it has, or -1.
  int take_any(std::initializer_list<std::string_view> choices);
  [[noreturn]] void refuse() const;

  /// Values of under 32 bits come extended as their type says.
  Slot source(const std::string& operand, Type type);
  Slot source(std::size_t operand, Type type) { return source(operands.at(operand), type); }
  /// If the register is wider than the type, the result is extended after the statement.
  Slot target(const std::string& operand, Type type);
  Slot target(std::size_t operand, Type type) { return target(operands.at(operand), type); }
  bool is_predicate(const std::string& operand);
  Place place(const std::string& operand, Space space);
  Slot constant(std::uint64_t bits, bool wide = false);
  /// Valid until the end of the statement.
  Slot temporary();

  Instruction& emit(Handler handler, std::vector<Slot> slots);
  /// Emits a lambda on lanes, and returns the temporary that holds its result.
  template <class Function, class... Slots>
  Slot compute(Function function, Slots... sources) {
    return emit(lanewise(function), {temporary(), sources...}).slots[0];
  }
  void copy(Slot to, Slot from, Type type);
  Slot extended(Slot value, Type type);

  std::string opcode;
  std::vector<Type> types;
  std::vector<std::string> operands;

 private:
  struct Scope {
    Scope* outer;
    std::map<std::string, Symbol> symbols;
    std::map<std::string, Type> register_families;
    std::map<std::string, std::size_t> labels;
  };
  struct Jump {
    std::size_t instruction;
    Scope* scope;
    std::string label;
  };

  explicit Decoder(const Source& source) : source_(source) {}

  void enter_scope(Scope* outer) { scope_ = &scopes_.emplace_back(Scope{outer}); }
  void decode_body(const Function& function);
  void declare(const std::string& statement);
  void decode_statement(std::string_view statement);
  bool decode_flow();
  void jump(const std::string& label);
  void inline_call();
  void link();
  const Symbol* find(const std::string& name);
  std::optional<Slot> special(const std::string& name);
  Slot new_slot(bool wide);

  const Source& source_;
  Program program_;
  std::deque<Scope> scopes_;
  Scope* scope_ = nullptr;
  std::vector<Jump> jumps_;
  std::map<std::string, std::vector<std::string>> jump_tables_;
  std::map<std::pair<std::uint64_t, bool>, Slot> constants_;
  std::vector<Slot> dynamic_shared_;
  std::size_t dynamic_alignment_ = 16;
  std::vector<Slot> temporaries_;
  std::size_t temporaries_used_ = 0;
  std::vector<std::string> modifiers_;
  std::vector<Instruction> afterwards_;
  Slot guard_ = 0;
  Mask guard_flip_ = 0;
  int call_depth_ = 0;
};

/// Calls `visit` with a value of the C++ type that registers of this type are computed in.
template <class Visitor>
Handler with_integer(Type type, const Visitor& visit) {
  if (type.kind == Type::signed_integer) return type.wide() ? visit(s64{}) : visit(s32{});
  return type.wide() ? visit(u64{}) : visit(u32{});
}

template <class Visitor>
Handler with_bits(Type type, const Visitor& visit) {
  return type.wide() ? visit(u64{}) : visit(u32{});
}

template <class Visitor>
Handler with_float(Type type, const Visitor& visit) {
  return type.wide() ? visit(double{}) : visit(float{});
}

/// Each file of instructions adds its own. Integers and floats share some opcodes.
void add_integer_opcodes(Decoder::Opcodes& opcodes);
void add_float_opcodes(Decoder::Opcodes& opcodes);
void add_move_opcodes(Decoder::Opcodes& opcodes);
void add_memory_opcodes(Decoder::Opcodes& opcodes);
void add_warp_opcodes(Decoder::Opcodes& opcodes);
void add_tensor_opcodes(Decoder::Opcodes& opcodes);

}  // namespace simgpu::ptx
