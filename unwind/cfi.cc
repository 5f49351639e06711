#include "unwind/cfi.h"

#include <dwarf.h>

namespace stallprof::unwind {
namespace {

class Interpreter {
 public:
  Interpreter(const FrameDescription& description, CfiWorkspace& workspace)
      : description_(description), workspace_(workspace), location_(description.start) {}

  bool RunUpTo(ByteRange program, std::uint64_t pc) {
    Cursor cursor(program);
    while (!cursor.done() && location_ <= pc) Execute(cursor);
    return cursor.ok();
  }

 private:
  // Rules for vector and other registers, which no walk needs, are read and dropped.
  Rule& RuleFor(std::uint64_t number) {
    return number < kRegisterCount ? workspace_.current.registers[number] : dropped_;
  }

  void SetOffset(std::uint64_t number, Rule::Kind kind, std::uint64_t factored_offset) {
    Rule& rule = RuleFor(number);
    rule.kind = kind;
    rule.offset = Unfactored(factored_offset);
  }

  std::int64_t Unfactored(std::uint64_t offset) const {
    return static_cast<std::int64_t>(offset * description_.data_alignment);
  }

  static void SetRegister(Rule& rule, std::uint64_t number, std::int64_t offset) {
    rule.kind = number < kRegisterCount ? Rule::kRegister : Rule::kUndefined;
    rule.number = static_cast<std::uint8_t>(number);
    rule.offset = offset;
  }

  static void SetExpression(Rule& rule, Rule::Kind kind, Cursor& cursor) {
    const ByteRange bytes = cursor.Bytes(cursor.Unsigned());
    rule.kind = kind;
    rule.expression = bytes.begin;
    rule.expression_bytes = static_cast<std::uint32_t>(bytes.end - bytes.begin);
  }

  // A new register or offset alone may follow an expression, and then completes the rule before it.
  void SetCfa(std::uint64_t number, std::int64_t offset) {
    SetRegister(workspace_.current.cfa, number, offset);
    cfa_offset_ = offset;
  }

  void Restore(std::uint64_t number) {
    if (number < kRegisterCount) RuleFor(number) = workspace_.initial.registers[number];
  }

  void Advance(std::uint64_t units) { location_ += units * description_.code_alignment; }

  void Execute(Cursor& cursor) {
    const std::uint8_t operation = cursor.Byte();
    const std::uint8_t operand = operation & 0x3f;
    switch (operation & 0xc0) {
      case DW_CFA_advance_loc:
        return Advance(operand);
      case DW_CFA_offset:
        return SetOffset(operand, Rule::kAtOffset, cursor.Unsigned());
      case DW_CFA_restore:
        return Restore(operand);
      default:
        return ExecuteExtended(operation, cursor);
    }
  }

  void ExecuteExtended(std::uint8_t operation, Cursor& cursor) {
    Rule& cfa = workspace_.current.cfa;
    switch (operation) {
      case DW_CFA_nop:
      case DW_CFA_GNU_window_save:  // On AArch64, return addresses are signed from here on.
        return;
      case DW_CFA_GNU_args_size:
        cursor.Unsigned();
        return;
      case DW_CFA_set_loc:
        location_ = cursor.Encoded(description_.pointer_encoding);
        return;
      case DW_CFA_advance_loc1:
        return Advance(cursor.Byte());
      case DW_CFA_advance_loc2:
        return Advance(cursor.Fixed<std::uint16_t>());
      case DW_CFA_advance_loc4:
        return Advance(cursor.Fixed<std::uint32_t>());
      case DW_CFA_remember_state:
        if (depth_ == workspace_.remembered.size()) return cursor.Fail();
        workspace_.remembered[depth_++] = workspace_.current;
        return;
      case DW_CFA_restore_state:
        if (depth_ == 0) return cursor.Fail();
        workspace_.current = workspace_.remembered[--depth_];
        if (cfa.kind == Rule::kRegister) cfa_offset_ = cfa.offset;
        return;
      case DW_CFA_def_cfa_offset:
        return SetCfa(cfa.number, static_cast<std::int64_t>(cursor.Unsigned()));
      case DW_CFA_def_cfa_offset_sf:
        return SetCfa(cfa.number, Unfactored(cursor.Signed()));
      case DW_CFA_def_cfa_expression:
        return SetExpression(cfa, Rule::kExpression, cursor);
      default:
        return ExecuteOnRegister(operation, cursor.Unsigned(), cursor);
    }
  }

  void ExecuteOnRegister(std::uint8_t operation, std::uint64_t number, Cursor& cursor) {
    switch (operation) {
      case DW_CFA_def_cfa:
        return SetCfa(number, static_cast<std::int64_t>(cursor.Unsigned()));
      case DW_CFA_def_cfa_sf:
        return SetCfa(number, Unfactored(cursor.Signed()));
      case DW_CFA_def_cfa_register:
        return SetCfa(number, cfa_offset_);
      case DW_CFA_offset_extended:
        return SetOffset(number, Rule::kAtOffset, cursor.Unsigned());
      case DW_CFA_offset_extended_sf:
        return SetOffset(number, Rule::kAtOffset, cursor.Signed());
      case DW_CFA_GNU_negative_offset_extended:
        return SetOffset(number, Rule::kAtOffset, -cursor.Unsigned());
      case DW_CFA_val_offset:
        return SetOffset(number, Rule::kOffset, cursor.Unsigned());
      case DW_CFA_val_offset_sf:
        return SetOffset(number, Rule::kOffset, cursor.Signed());
      case DW_CFA_restore_extended:
        return Restore(number);
      case DW_CFA_undefined:
        return SetOffset(number, Rule::kUndefined, 0);
      case DW_CFA_same_value:
        return SetOffset(number, Rule::kUnchanged, 0);
      case DW_CFA_register:
        return SetRegister(RuleFor(number), cursor.Unsigned(), 0);
      case DW_CFA_expression:
        return SetExpression(RuleFor(number), Rule::kAtExpression, cursor);
      case DW_CFA_val_expression:
        return SetExpression(RuleFor(number), Rule::kExpression, cursor);
      default:
        return cursor.Fail();
    }
  }

  const FrameDescription& description_;
  CfiWorkspace& workspace_;
  std::uint64_t location_;
  std::int64_t cfa_offset_ = 0;
  std::size_t depth_ = 0;
  Rule dropped_{};
};

}  // namespace

bool FindRules(const FrameDescription& description, std::uint64_t pc, CfiWorkspace& workspace) {
  workspace.current = {};
  workspace.current.cfa.kind = Rule::kUndefined;
  Interpreter interpreter(description, workspace);
  if (!interpreter.RunUpTo(description.shared_program, pc)) return false;
  workspace.initial = workspace.current;
  return interpreter.RunUpTo(description.program, pc) &&
         description.return_register < kRegisterCount;
}

}  // namespace stallprof::unwind
