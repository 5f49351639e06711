// Evaluates the DWARF expressions that call frame information uses for signal frames, PLT entries
// and realigned stacks.
#pragma once

#include <dwarf.h>

#include <array>
#include <cstdint>
#include <optional>

#include "unwind/arch.h"
#include "unwind/cursor.h"

namespace stallprof::unwind {

template <typename Memory>
class ExpressionMachine {
 public:
  ExpressionMachine(ByteRange code, const Registers& registers, Memory& memory)
      : cursor_(code), registers_(registers), memory_(memory) {}

  // Nothing if the expression is malformed, or needs a register or memory that is not to be had.
  std::optional<std::uint64_t> Evaluate(std::optional<std::uint64_t> first_value) {
    constexpr int kMaxSteps = 256;  // An expression can loop.
    if (first_value) Push(*first_value);
    for (int step = 0; step < kMaxSteps && !cursor_.done(); ++step) Execute(cursor_.Byte());
    const std::uint64_t result = Pop();
    return cursor_.ok() && cursor_.done() ? std::optional(result) : std::nullopt;
  }

 private:
  void Push(std::uint64_t value) {
    if (depth_ == stack_.size()) return cursor_.Fail();
    stack_[depth_++] = value;
  }

  std::uint64_t Peek(std::size_t below_top) {
    if (below_top < depth_) return stack_[depth_ - 1 - below_top];
    cursor_.Fail();
    return 0;
  }

  std::uint64_t Pop() {
    const std::uint64_t value = Peek(0);
    if (depth_ > 0) --depth_;
    return value;
  }

  void PushRegisterPlusOffset(std::uint64_t number) {
    if (!registers_.Has(number)) return cursor_.Fail();
    Push(registers_.values[number] + cursor_.Signed());
  }

  void Jump(bool taken) {
    const auto distance = cursor_.Fixed<std::int16_t>();
    if (taken) cursor_.Seek(cursor_.address() + distance);
  }

  void Execute(std::uint8_t operation) {
    if (operation >= DW_OP_lit0 && operation <= DW_OP_lit31) return Push(operation - DW_OP_lit0);
    if (operation >= DW_OP_breg0 && operation <= DW_OP_breg31) {
      return PushRegisterPlusOffset(operation - DW_OP_breg0);
    }
    switch (operation) {
      case DW_OP_nop:
        return;
      case DW_OP_bregx:
        return PushRegisterPlusOffset(cursor_.Unsigned());
      case DW_OP_const1u:
        return Push(cursor_.Byte());
      case DW_OP_const1s:
        return Push(cursor_.Fixed<std::int8_t>());
      case DW_OP_const2u:
        return Push(cursor_.Fixed<std::uint16_t>());
      case DW_OP_const2s:
        return Push(cursor_.Fixed<std::int16_t>());
      case DW_OP_const4u:
        return Push(cursor_.Fixed<std::uint32_t>());
      case DW_OP_const4s:
        return Push(cursor_.Fixed<std::int32_t>());
      case DW_OP_const8u:
      case DW_OP_const8s:
        return Push(cursor_.Fixed<std::uint64_t>());
      case DW_OP_constu:
        return Push(cursor_.Unsigned());
      case DW_OP_consts:
        return Push(cursor_.Signed());
      case DW_OP_dup:
        return Push(Peek(0));
      case DW_OP_over:
        return Push(Peek(1));
      case DW_OP_pick:
        return Push(Peek(cursor_.Byte()));
      case DW_OP_drop:
        Pop();
        return;
      case DW_OP_neg:
        return Push(-Pop());
      case DW_OP_not:
        return Push(~Pop());
      case DW_OP_plus_uconst:
        return Push(Pop() + cursor_.Unsigned());
      case DW_OP_skip:
        return Jump(true);
      case DW_OP_bra:
        return Jump(Pop() != 0);
      case DW_OP_deref: {
        std::uint64_t value = 0;
        return memory_.Read(Pop(), value) ? Push(value) : cursor_.Fail();
      }
      default: {
        const std::uint64_t right = Pop();
        return ExecuteBinary(operation, Pop(), right);
      }
    }
  }

  void ExecuteBinary(std::uint8_t operation, std::uint64_t left, std::uint64_t right) {
    const auto signed_left = static_cast<std::int64_t>(left);
    const auto signed_right = static_cast<std::int64_t>(right);
    switch (operation) {
      case DW_OP_swap:
        Push(right);
        return Push(left);
      case DW_OP_plus:
        return Push(left + right);
      case DW_OP_minus:
        return Push(left - right);
      case DW_OP_mul:
        return Push(left * right);
      case DW_OP_and:
        return Push(left & right);
      case DW_OP_or:
        return Push(left | right);
      case DW_OP_xor:
        return Push(left ^ right);
      case DW_OP_shl:
        return Push(left << (right & 63));
      case DW_OP_shr:
        return Push(left >> (right & 63));
      case DW_OP_shra:
        return Push(signed_left >> (right & 63));
      case DW_OP_eq:
        return Push(left == right);
      case DW_OP_ne:
        return Push(left != right);
      case DW_OP_ge:
        return Push(signed_left >= signed_right);
      case DW_OP_gt:
        return Push(signed_left > signed_right);
      case DW_OP_le:
        return Push(signed_left <= signed_right);
      case DW_OP_lt:
        return Push(signed_left < signed_right);
      default:
        return cursor_.Fail();
    }
  }

  Cursor cursor_;
  const Registers& registers_;
  Memory& memory_;
  std::array<std::uint64_t, 8> stack_{};
  std::size_t depth_ = 0;
};

}  // namespace stallprof::unwind
