#include "binary/data/imports.h"

#include <algorithm>
#include <array>

namespace stallprof::binary {
namespace {

bool NeverReturns(std::string_view name) {
  constexpr std::array<std::string_view, 7> kNames = {
      "abort", "exit", "_exit", "__assert_fail", "__stack_chk_fail", "_Unwind_Resume", "longjmp"};
  constexpr std::array<std::string_view, 6> kStarts = {
      "__cxa_throw",        "__cxa_rethrow",   "_gfortran_runtime_error",
      "_gfortran_os_error", "_gfortran_stop_", "_gfortran_error_stop"};
  return std::ranges::count(kNames, name) != 0 ||
         std::ranges::any_of(kStarts, [name](auto start) { return name.starts_with(start); }) ||
         (name.starts_with("_ZSt") && name.find("__throw_") != std::string_view::npos);
}

}  // namespace

Imports::Imports(const ElfFile& file) : file_(file) {
  for (const ImportSlot& slot : file.ImportSlots()) slots_.emplace(slot.slot, slot);
}

const ImportSlot* Imports::InSlot(std::uint64_t address) const {
  const auto found = slots_.find(address);
  return found == slots_.end() ? nullptr : &found->second;
}

// A stub jumps through its slot, or loads from it after taking the address of its page.
const ImportSlot* Imports::BehindStub(std::uint64_t address,
                                      const Architecture& architecture) const {
  constexpr std::uint64_t kStubBytes = 16;
  std::span<const std::uint8_t> bytes = file_.Bytes({address, address + kStubBytes});
  std::optional<std::uint64_t> page;
  for (const Instruction& step : architecture.decode(address, bytes)) {
    if (!step.memory) {
      if (step.written != 0 || step.flow != Instruction::Flow::kNext) return nullptr;
    } else if (page) {
      return step.loads ? InSlot(*page + step.memory->displacement) : nullptr;
    } else if (step.memory->in_module && step.operation == Operation::kAddressOf) {
      page = step.memory->displacement;
    } else {
      const bool jumps = step.memory->in_module && step.flow == Instruction::Flow::kJump;
      return jumps ? InSlot(step.memory->displacement) : nullptr;
    }
  }
  return nullptr;
}

const ImportSlot* Imports::CalledBy(const Instruction& call, const Architecture& architecture) {
  if (!call.target_address) {
    return call.memory && call.memory->in_module ? InSlot(call.memory->displacement) : nullptr;
  }
  const std::scoped_lock lock(stubs_mutex_);
  const auto [known, is_new] = stubs_.try_emplace(*call.target_address);
  if (is_new) known->second = BehindStub(*call.target_address, architecture);
  return known->second;
}

void Imports::MarkDeadEnds(FunctionCode& code) {
  for (std::size_t at = 0; at < code.size(); ++at) {
    if (code[at].flow != Instruction::Flow::kCall) continue;
    const ImportSlot* callee = CalledBy(code[at], code.architecture());
    if (callee != nullptr && NeverReturns(callee->name)) code.EndFlowAt(at);
  }
}

std::optional<std::uint64_t> Imports::Exported(std::string_view name) {
  if (!exports_) {
    exports_.emplace();
    for (const ElfSymbol& symbol : file_.DynamicSymbols()) {
      exports_->emplace(symbol.name, symbol.range.start);
    }
  }
  const auto found = exports_->find(name);
  return found == exports_->end() ? std::nullopt : std::optional(found->second);
}

}  // namespace stallprof::binary
