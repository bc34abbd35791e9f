#include "simgpu/ptx/decoder.hpp"

#include <algorithm>
#include <cctype>

#include "simgpu/core/report.hpp"
#include "simgpu/ptx/access_counts.hpp"

namespace simgpu::ptx {
namespace {

/// The address of shared arrays without a size, which is known only at the end.
constexpr std::uint64_t kDynamicShared = ~std::uint64_t{0};
/// Where `ret` goes in an inlined function.
constexpr const char* kReturn = " return";

std::optional<Type> type_named(std::string_view name) {
  static const std::map<std::string, Type, std::less<>> types = [] {
    std::map<std::string, Type, std::less<>> all{{"pred", kPredicate},
                                                 {"bf16", {Type::bfloat, 16}},
                                                 {"bf16x2", {Type::bfloat, 32, true}},
                                                 {"f16x2", {Type::floating, 32, true}}};
    for (const int size : {8, 16, 32, 64}) {
      for (const auto kind :
           {Type::bits, Type::unsigned_integer, Type::signed_integer, Type::floating}) {
        all[text("busf"[kind], size)] = {kind, size};
      }
    }
    return all;
  }();
  const auto found = types.find(name);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

/// The opcodes for floats come second.
const Decoder::Opcodes& opcodes(bool for_floats) {
  static const auto tables = [] {
    std::array<Decoder::Opcodes, 2> both;
    add_integer_opcodes(both[0]);
    add_float_opcodes(both[1]);
    for (auto& table : both) {
      for (auto add : {add_move_opcodes, add_memory_opcodes, add_warp_opcodes, add_tensor_opcodes})
        add(table);
    }
    return both;
  }();
  return for_floats ? tables[1] : tables[0];
}

std::size_t reserve(std::size_t& used, const Declaration& variable) {
  const std::size_t offset =
      (used + variable.alignment - 1) / variable.alignment * variable.alignment;
  used = offset + variable.bytes;
  return offset;
}

std::size_t most_threads(const std::string& directives) {
  const std::size_t at = std::min(directives.find(".maxntid"), directives.find(".reqntid"));
  if (at == std::string::npos) return 1024;
  std::size_t threads = 1;
  for (const auto& size : split(split(directives.substr(at + 8), ".").at(0), ","))
    threads *= literal(size);
  return threads;
}

}  // namespace

Program Decoder::decode(const Source& source, const std::map<std::string, Symbol>& globals,
                        const std::string& kernel) {
  const Function& function = source.functions.at(kernel);
  Decoder decoder(source);
  Program& program = decoder.program_;
  decoder.enter_scope(nullptr);
  decoder.scope_->symbols = globals;
  for (const std::string& variable : source.variables) {
    const Declaration declared = parse_declaration(variable);
    if (declared.space == "shared" && function.body.find(declared.name) != std::string::npos) {
      decoder.declare(variable);
    }
  }
  for (const std::string& parameter : function.parameters) {
    const Declaration declared = parse_declaration(parameter);
    const std::size_t offset = reserve(program.parameter_bytes, declared);
    program.parameters.push_back({offset, declared.bytes});
    decoder.scope_->symbols[declared.name] = {Space::param, offset};
  }
  program.most_threads = most_threads(function.directives);
  decoder.decode_body(function);
  decoder.decode_statement("exit");
  decoder.link();
  return std::move(program);
}

void Decoder::decode_body(const Function& function) {
  enter_scope(scope_);
  for (const std::string& statement : statements_of(function.body)) {
    if (statement == "{") {
      enter_scope(scope_);
    } else if (statement == "}") {
      scope_ = scope_->outer;
    } else if (statement.ends_with(':')) {
      scope_->labels[statement.substr(0, statement.size() - 1)] = program_.code.size();
      program_.statements.push_back(statement);
    } else if (statement.starts_with('.')) {
      declare(statement);
    } else {
      decode_statement(statement);
    }
  }
  scope_->labels[kReturn] = program_.code.size();
}

void Decoder::declare(const std::string& statement) {
  if (statement.starts_with(".pragma")) return;
  std::vector<std::string> words = split(statement, " \t,");
  if (words[0] == ".branchtargets") {
    const std::string& label = program_.statements.back();
    jump_tables_[label.substr(0, label.size() - 1)].assign(words.begin() + 1, words.end());
    return;
  }
  if (words[0].starts_with(".reg")) {
    words = split(statement, " \t,.");
    const auto type = type_named(words.at(1));
    if (!type) unsupported("the PTX declaration " + statement);
    for (const std::string& name : std::span(words).subspan(2)) {
      if (name.ends_with('>')) {
        scope_->register_families[name.substr(0, name.find('<'))] = *type;
      } else {
        scope_->symbols[name] = {.value = new_slot(type->wide()), .type = *type};
      }
    }
    return;
  }
  const Declaration variable = parse_declaration(statement);
  if (variable.space == "shared") {
    if (variable.bytes == 0) dynamic_alignment_ = std::max(dynamic_alignment_, variable.alignment);
    scope_->symbols[variable.name] = {
        Space::shared,
        variable.bytes == 0 ? kDynamicShared : reserve(program_.shared_bytes, variable)};
  } else if (variable.space == "local" || variable.space == "param") {
    scope_->symbols[variable.name] = {Space::local, reserve(program_.local_bytes, variable)};
  } else {
    unsupported("the PTX declaration " + statement);
  }
}

void Decoder::decode_statement(std::string_view statement) {
  program_.statements.emplace_back(statement);
  const auto next_word = [&] {
    const std::string_view word = statement.substr(0, statement.find_first_of(" \t"));
    statement = trimmed(statement.substr(word.size()));
    return word;
  };
  temporaries_used_ = 0;
  guard_ = constant(kAllLanes);
  guard_flip_ = 0;
  if (statement.starts_with('@')) {
    const std::string_view guard = next_word();
    guard_flip_ = guard[1] == '!' ? kAllLanes : 0;
    guard_ = source(std::string(guard.substr(guard[1] == '!' ? 2 : 1)), kPredicate);
  }
  const std::vector<std::string> parts = split(next_word(), ".");
  opcode = parts.at(0);
  operands = split(statement, ",");
  types.clear();
  modifiers_.clear();
  for (const std::string& part : std::span(parts).subspan(1)) {
    if (const auto type = type_named(part)) {
      types.push_back(*type);
    } else {
      modifiers_.push_back(part);
    }
  }

  if (!decode_flow()) {
    const Opcodes& table = opcodes(!types.empty() && types.back().is_float());
    if (!table.contains(opcode)) refuse();
    table.at(opcode)(*this);
  }
  if (!modifiers_.empty()) refuse();
  for (const Instruction& extension : std::exchange(afterwards_, {}))
    emit(extension.run, extension.slots);
}

bool Decoder::decode_flow() {
  if (opcode == "bra" || opcode == "ret" || opcode == "call" || opcode == "brx") take("uni");
  if (opcode == "bra") {
    jump(operands.at(0));
  } else if (opcode == "ret" && call_depth_ > 0) {
    jump(kReturn);
  } else if (opcode == "ret" || opcode == "exit") {
    emit(nullptr, {}).flow = Flow::exit;
  } else if (opcode == "call") {
    inline_call();
  } else if (opcode == "brx" && take("idx") && guard_ == constant(kAllLanes)) {
    const Slot index = source(0, kU32);
    std::uint64_t choice = 0;
    for (const std::string& label : jump_tables_.at(operands.at(1))) {
      guard_ = compute([](u32 a, u32 b) { return a == b; }, index, constant(choice++));
      jump(label);
      guard_ = constant(kAllLanes);
    }
  } else if ((opcode == "bar" || opcode == "barrier") && take("sync") && operands.size() == 1) {
    take_any({"aligned", "cta"});
    emit(nullptr, {}).flow = Flow::barrier;
    program_.has_barrier = true;
  } else if (opcode == "bar" && std::ranges::count(modifiers_, "warp") > 0) {
    modifiers_.clear();
    emit([](Warp&, const Instruction&, Mask) {}, {source(0, kB32)}).flow = Flow::together;
  } else {
    return false;
  }
  return true;
}

void Decoder::jump(const std::string& label) {
  jumps_.push_back({program_.code.size(), scope_, label});
  emit(nullptr, {}).flow = Flow::branch;
}

void Decoder::inline_call() {
  // The results, if there are any, come before the name, and the arguments after it.
  const std::size_t name_at = operands.at(0).starts_with('(') ? 1 : 0;
  const std::string name = operands.at(name_at);
  if (name == "__assertfail") {
    emit([](Warp&, const Instruction&, Mask) { fail(cudaErrorAssert, "an assertion failed"); }, {});
    return;
  }
  if (!source_.functions.contains(name) || call_depth_ > 16 || guard_ != constant(kAllLanes))
    refuse();
  const Function& callee = source_.functions.at(name);
  std::map<std::string, Symbol> bound;
  const auto bind = [&](const std::vector<std::string>& formals, std::size_t operand) {
    for (std::size_t i = 0; i < formals.size(); ++i) {
      bound[parse_declaration(formals[i]).name] = *find(elements_of(operands.at(operand)).at(i));
    }
  };
  bind(callee.results, 0);
  bind(callee.parameters, name_at + 1);

  Scope* const caller = scope_;
  enter_scope(&scopes_.front());
  scope_->symbols = std::move(bound);
  ++call_depth_;
  decode_body(callee);
  --call_depth_;
  scope_ = caller;
}

void Decoder::link() {
  for (auto [instruction, scope, label] : jumps_) {
    while (scope != nullptr && !scope->labels.contains(label)) scope = scope->outer;
    if (scope == nullptr) unsupported("a jump to " + label);
    program_.code[instruction].number = scope->labels.at(label);
  }
  mark_main_loops(program_.code, constant(kAllLanes));
  if (!dynamic_shared_.empty()) reserve(program_.shared_bytes, {.alignment = dynamic_alignment_});
  for (Constant& constant : program_.constants) {
    if (std::ranges::count(dynamic_shared_, constant.slot) > 0)
      constant.bits = program_.shared_bytes;
  }
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

int Decoder::take_any(std::initializer_list<std::string_view> choices) {
  for (const std::string_view& choice : choices) {
    if (take(choice)) return &choice - choices.begin();
  }
  return -1;
}

void Decoder::refuse() const {
  unsupported("the PTX instruction `" + program_.statements.back() + "`");
}

const Symbol* Decoder::find(const std::string& name) {
  const std::string family = name.substr(0, name.find_last_not_of("0123456789") + 1);
  for (Scope* scope = scope_; scope != nullptr; scope = scope->outer) {
    if (const auto known = scope->symbols.find(name); known != scope->symbols.end())
      return &known->second;
    if (family != name && scope->register_families.contains(family)) {
      const Type type = scope->register_families.at(family);
      return &(scope->symbols[name] = {.value = new_slot(type.wide()), .type = type});
    }
  }
  return nullptr;
}

std::optional<Slot> Decoder::special(const std::string& name) {
  static const std::map<std::string, Special> kinds{
      {"%tid", Special::tid},       {"%ntid", Special::ntid},     {"%ctaid", Special::ctaid},
      {"%nctaid", Special::nctaid}, {"%laneid", Special::laneid}, {"%warpid", Special::warpid}};
  if (name == "WARP_SZ") return constant(kLanes);
  const auto kind = kinds.find(name.substr(0, name.find('.')));
  if (kind == kinds.end()) return std::nullopt;
  const Slot slot = new_slot(false);
  program_.specials.push_back({slot, kind->second, std::max(0, name.back() - 'x')});
  scopes_.front().symbols[name] = {.value = slot, .type = kU32};
  return slot;
}

Slot Decoder::new_slot(bool wide) {
  return std::exchange(program_.register_bytes, program_.register_bytes + kLanes * (wide ? 8 : 4));
}

Slot Decoder::constant(std::uint64_t bits, bool wide) {
  const auto [entry, added] = constants_.try_emplace({bits, wide});
  if (added) program_.constants.push_back({entry->second = new_slot(wide), bits, wide});
  return entry->second;
}

Slot Decoder::temporary() {
  if (temporaries_used_ == temporaries_.size()) temporaries_.push_back(new_slot(true));
  return temporaries_[temporaries_used_++];
}

Slot Decoder::extended(Slot value, Type type) {
  if (type.size >= 32 || type == kPredicate) return value;
  const Slot spare = constant(32 - type.size);
  if (type.kind == Type::signed_integer)
    return compute([](s32 a, u32 n) { return (a << n) >> n; }, value, spare);
  return compute([](u32 a, u32 n) { return (a << n) >> n; }, value, spare);
}

Slot Decoder::source(const std::string& operand, Type type) {
  if (operand.starts_with('!'))
    return compute([](bool a) { return !a; }, source(operand.substr(1), type));
  if (std::isdigit(operand.at(0)) != 0 || operand[0] == '-') {
    const std::uint64_t bits = literal(operand);
    if (type == kPredicate) return constant(bits != 0 ? kAllLanes : 0);
    const bool typed_otherwise =
        type.kind == Type::floating && bits != 0 && type.size > 16 &&
        std::tolower(operand.size() > 2 ? operand[1] : 0) != (type.wide() ? 'd' : 'f');
    if (typed_otherwise) refuse();
    return extended(constant(bits, type.wide()), type);
  }
  const Symbol* symbol = find(operand);
  if (symbol == nullptr) {
    const auto slot = special(operand);
    if (!slot) refuse();
    return *slot;
  }
  if (symbol->space && symbol->value == kDynamicShared) {
    program_.constants.push_back(
        {dynamic_shared_.emplace_back(new_slot(type.wide())), 0, type.wide()});
    return dynamic_shared_.back();
  }
  if (symbol->space) return constant(symbol->value, type.wide());
  Slot slot = symbol->value;
  if (type.wide() && !symbol->type.wide()) refuse();
  if (!type.wide() && symbol->type.wide())
    slot = compute([](u64 a) { return static_cast<u32>(a); }, slot);
  return extended(slot, type);
}

Slot Decoder::target(const std::string& operand, Type type) {
  if (operand == "_") return temporary();
  const Symbol* symbol = find(operand);
  if (symbol == nullptr || symbol->space || (type.wide() && !symbol->type.wide())) refuse();
  const auto slot = static_cast<Slot>(symbol->value);
  if (type.wide() || !symbol->type.wide()) return slot;
  const Handler extend = type.kind == Type::signed_integer ? lanewise([](s32 a) { return s64{a}; })
                                                           : lanewise([](u32 a) { return u64{a}; });
  return afterwards_.emplace_back(Instruction{extend, {slot, temporary()}}).slots[1];
}

bool Decoder::is_predicate(const std::string& operand) {
  const Symbol* symbol = find(operand);
  return symbol != nullptr && symbol->type == kPredicate;
}

Place Decoder::place(const std::string& operand, Space space) {
  if (!operand.starts_with('[')) refuse();
  const auto terms = split(std::string_view(operand).substr(1, operand.size() - 2), "+");
  const auto offset = static_cast<s64>(terms.size() > 1 ? literal(terms[1]) : 0);
  const Symbol* symbol = find(terms.at(0));
  if (symbol != nullptr && !symbol->space && !symbol->type.wide()) {
    return {space, compute([](s32 a) { return s64{a}; }, source(terms[0], kU32)), offset};
  }
  return {symbol != nullptr ? symbol->space.value_or(space) : space, source(terms[0], kB64),
          offset};
}

Instruction& Decoder::emit(Handler handler, std::vector<Slot> slots) {
  const auto statement = static_cast<u32>(program_.statements.size() - 1);
  return program_.code.emplace_back(Instruction{.run = handler,
                                                .slots = std::move(slots),
                                                .guard = guard_,
                                                .guard_flip = guard_flip_,
                                                .statement = statement});
}

void Decoder::copy(Slot to, Slot from, Type type) {
  emit(type == kPredicate
           ? lanewise([](bool a) { return a; })
           : with_bits(type, []<class T>(T) { return lanewise([](T a) { return a; }); }),
       {to, from});
}

}  // namespace simgpu::ptx
