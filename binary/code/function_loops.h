// One function's code with its loops. Any thread may use it.
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "binary/code/control_flow.h"
#include "binary/code/function_code.h"
#include "binary/code/loop_body.h"

namespace stallprof::binary {

class FunctionLoops {
 public:
  // An instruction, and the innermost loop around it.
  struct Place {
    std::size_t instruction;
    std::size_t loop;
  };

  FunctionLoops(const Architecture& architecture, std::uint64_t address,
                std::span<const std::uint8_t> bytes)
      : code_(architecture, address, bytes), flow_(code_), bodies_(flow_.loops().size()) {}

  const FunctionCode& code() const { return code_; }
  const ControlFlow& flow() const { return flow_; }

  // For an instruction, or a caller's frame. Nothing outside all loops.
  std::optional<Place> LoopAround(std::uint64_t address) const {
    const std::optional<std::size_t> index = code_.IndexAround(address);
    const std::optional<std::size_t> loop = index ? flow_.LoopAt(*index) : std::nullopt;
    return loop ? std::optional(Place{*index, *loop}) : std::nullopt;
  }

  const LoopBody& BodyOf(std::size_t loop) const {
    Analysed& analysed = bodies_[loop];
    std::call_once(analysed.once, [&] { analysed.body.emplace(code_, flow_, loop); });
    return *analysed.body;
  }

 private:
  struct Analysed {
    std::once_flag once;
    std::optional<LoopBody> body;
  };

  FunctionCode code_;
  ControlFlow flow_;
  mutable std::vector<Analysed> bodies_;
};

}  // namespace stallprof::binary
