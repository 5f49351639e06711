// Turns registers into a call stack by .eh_frame. It takes no lock, allocates nothing and reads
// the stack only through the caller's reader, so it can run in a signal handler.
#pragma once

#include <cstdint>
#include <optional>

#include "unwind/arch.h"
#include "unwind/cfi.h"
#include "unwind/eh_frame.h"
#include "unwind/expression.h"
#include "unwind/rule_cache.h"

namespace stallprof::unwind {

struct CodeModule {
  std::uint32_t id;  // From 1, and never given to other code.
  bool is_loader;
  std::uint64_t bias;
  UnwindTables tables;
};

struct WalkWorkspace {
  Registers start;  // Filled by the caller.
  Registers current;
  Registers next;
  FrameDescription description;
  CfiWorkspace cfi;
};

constexpr std::size_t kMaxWalkedFrames = 65536;

// Memory:  bool Read(std::uint64_t address, std::uint64_t& word)
// Modules: const CodeModule* Find(std::uint64_t pc); and if its tables are copies,
//          std::uint64_t InTables(const CodeModule&, std::uint64_t pc), where pc would be beside
//          them
// Frames:  void Clear(); void Add(const CodeModule* or null, std::uint64_t pc), innermost first,
//          with a caller's pc inside its call instruction; and if it has it, after each Add
//          void AddExtent(sp, frame pointer or 0, the caller's sp)
template <typename Memory, typename Modules, typename Frames>
class Walker {
 public:
  Walker(Memory& memory, Modules& modules, Frames& frames, RuleCache& cache, WalkWorkspace& space)
      : memory_(memory), modules_(modules), frames_(frames), cache_(cache), space_(space) {}

  // True if the walk reached the thread's first frame.
  bool Walk() {
    Step end = Step::kNeedsRegister;
    // Short rules forget most registers, which a rare frame further out turns out to need.
    for (int pass = 0; pass < 2 && end == Step::kNeedsRegister; ++pass) {
      end = WalkOnce(/*use_short_rules=*/pass == 0);
    }
    return end == Step::kOutermost;
  }

 private:
  enum class Step { kCaller, kInterrupted, kOutermost, kNeedsRegister, kLost };

  Step WalkOnce(bool use_short_rules) {
    Registers& registers = space_.current;
    registers = space_.start;
    frames_.Clear();
    Step step = Step::kInterrupted;
    for (std::size_t depth = 0; depth < kMaxWalkedFrames; ++depth) {
      const std::uint64_t pc = registers.pc;
      const std::uint64_t sp = registers.values[kStackPointer];
      const std::uint64_t fp = registers.Has(kFramePointer) ? registers.values[kFramePointer] : 0;
      const bool interrupted = step == Step::kInterrupted;
      const std::uint64_t inside = interrupted ? pc : pc - 1;
      const CodeModule* module = modules_.Find(inside);
      step = StepOut(module, inside, interrupted, use_short_rules);
      // Nothing called a signal trampoline: its return address is its first instruction.
      frames_.Add(module, step == Step::kInterrupted ? pc : inside);
      if constexpr (requires { frames_.AddExtent(sp, fp, sp); }) {
        if (step == Step::kCaller) frames_.AddExtent(sp, fp, registers.values[kStackPointer]);
      }
      if (step != Step::kCaller && step != Step::kInterrupted) return step;
      if (registers.pc == pc && registers.values[kStackPointer] == sp) break;
      // Thread and coroutine libraries end a stack with 0, but so does a wrong rule.
      if (registers.pc == 0) return interrupted ? Step::kLost : Step::kOutermost;
    }
    return Step::kLost;
  }

  Step StepOut(const CodeModule* module, std::uint64_t pc, bool interrupted, bool use_short_rules) {
    const std::uint64_t key =
        module == nullptr ? 0 : (std::uint64_t{module->id} << 48) ^ (pc - module->bias);
    if (module != nullptr && use_short_rules) {
      if (const std::optional<ShortRule> rule = cache_.Find(key)) return Apply(*rule);
    }
    return StepByTables(module, pc, key, interrupted);
  }

  [[gnu::noinline]] Step StepByTables(const CodeModule* module, std::uint64_t pc, std::uint64_t key,
                                      bool interrupted) {
    if (StepOverSignalTrampoline(memory_, space_.current)) return Step::kInterrupted;
    FrameDescription& description = space_.description;
    pc = InTables(module, pc);
    if (module == nullptr || !FindDescription(module->tables, pc, description)) {
      return StepWithoutRules(module, interrupted);
    }
    if (!FindRules(description, pc, space_.cfi)) return Step::kLost;
    if (!description.is_signal_frame && description.return_register == kReturnAddress) {
      if (const std::optional<ShortRule> rule = Shorten(space_.cfi.current)) {
        cache_.Store(key, *rule);
      }
    }
    return Apply(space_.cfi.current, description);
  }

  std::uint64_t InTables([[maybe_unused]] const CodeModule* module, std::uint64_t pc) const {
    if constexpr (requires { modules_.InTables(*module, pc); }) {
      if (module != nullptr) return modules_.InTables(*module, pc);
    }
    return pc;
  }

  Step Apply(ShortRule rule) {
    if (rule.base == ShortRule::kOutermost) return Step::kOutermost;
    Registers& registers = space_.current;
    const std::size_t base = rule.base == ShortRule::kStack ? kStackPointer : kFramePointer;
    if (!registers.Has(base) || (rule.return_slot == 0 && !registers.Has(kReturnAddress))) {
      return Step::kNeedsRegister;
    }
    const std::uint64_t cfa = registers.values[base] + rule.cfa_offset;
    const auto restore = [&](std::int64_t slot, std::size_t number) {
      if (slot == 0) return true;
      registers.known |= std::uint64_t{1} << number;
      return memory_.Read(cfa + 8 * slot, registers.values[number]);
    };
    if (!restore(rule.return_slot, kReturnAddress) ||
        !restore(rule.frame_pointer_slot, kFramePointer)) {
      return Step::kLost;
    }
    MoveTo(CodeAddress(registers.values[kReturnAddress]), cfa);
    return Step::kCaller;
  }

  Step Apply(const FrameRules& rules, const FrameDescription& description) {
    if (rules.registers[description.return_register].kind == Rule::kUndefined) {
      return Step::kOutermost;
    }
    const std::optional<std::uint64_t> cfa = Evaluate(rules.cfa, std::nullopt);
    if (!cfa) return Step::kNeedsRegister;
    Registers& next = space_.next;
    next = space_.current;
    next.Set(kStackPointer, *cfa);
    for (std::size_t number = 0; number < kRegisterCount; ++number) {
      const Rule& rule = rules.registers[number];
      if (rule.kind == Rule::kUnchanged) continue;
      const std::optional<std::uint64_t> value = Evaluate(rule, cfa);
      value ? next.Set(number, *value) : next.Forget(number);
    }
    if (!next.Has(description.return_register) || !next.Has(kStackPointer)) {
      return Step::kNeedsRegister;
    }
    next.pc = CodeAddress(next.values[description.return_register]);
    space_.current = next;
    return description.is_signal_frame ? Step::kInterrupted : Step::kCaller;
  }

  std::optional<std::uint64_t> Evaluate(const Rule& rule, std::optional<std::uint64_t> cfa) {
    const Registers& registers = space_.current;
    std::optional<std::uint64_t> value;
    if (rule.kind == Rule::kRegister && registers.Has(rule.number)) {
      value = registers.values[rule.number] + rule.offset;
    } else if ((rule.kind == Rule::kAtOffset || rule.kind == Rule::kOffset) && cfa) {
      value = *cfa + rule.offset;
    } else if (rule.kind == Rule::kAtExpression || rule.kind == Rule::kExpression) {
      const ByteRange code{rule.expression, rule.expression + rule.expression_bytes};
      value = ExpressionMachine<Memory>(code, registers, memory_).Evaluate(cfa);
    }
    const bool is_address = rule.kind == Rule::kAtOffset || rule.kind == Rule::kAtExpression;
    if (value && is_address && !memory_.Read(*value, *value)) return std::nullopt;
    return value;
  }

  // For start-up code, assembly and generated code. A guess counts only if it leads to a call.
  Step StepWithoutRules(const CodeModule* module, bool interrupted) {
    Registers& registers = space_.current;
    if (module != nullptr && !interrupted) {
      // The loader's entry point has no rules, and makecontext returns to a function's first byte.
      if (module->is_loader ||
          FindDescription(module->tables, InTables(module, registers.pc), space_.description)) {
        return Step::kOutermost;
      }
    }
    std::uint64_t pc = 0;
    std::uint64_t sp = 0;
    if (interrupted && GuessCallerOfLeaf(memory_, registers, pc, sp) &&
        modules_.Find(pc) != nullptr && FollowsCall(pc)) {
      MoveTo(pc, sp);
      return Step::kCaller;
    }
    // A frame record: caller's frame pointer = [fp], return address = [fp + 8].
    constexpr std::uint64_t kMaxFrameBytes = 1 << 20;
    const std::uint64_t fp = registers.values[kFramePointer];
    if (!registers.Has(kFramePointer) || fp % 8 != 0 ||
        fp - registers.values[kStackPointer] > kMaxFrameBytes || !memory_.Read(fp + 8, pc) ||
        !FollowsCall(CodeAddress(pc)) || !memory_.Read(fp, registers.values[kFramePointer])) {
      return Step::kLost;
    }
    MoveTo(CodeAddress(pc), fp + 16);
    return Step::kCaller;
  }

  bool FollowsCall(std::uint64_t return_address) {
    std::uint64_t code = 0;
    return memory_.Read(return_address - 8, code) && EndsInCall(code);
  }

  // Keeps the frame pointer, and forgets the registers that were not restored.
  void MoveTo(std::uint64_t pc, std::uint64_t sp) {
    Registers& registers = space_.current;
    registers.known &= std::uint64_t{1} << kFramePointer;
    registers.Set(kStackPointer, sp);
    registers.pc = pc;
  }

  Memory& memory_;
  Modules& modules_;
  Frames& frames_;
  RuleCache& cache_;
  WalkWorkspace& space_;
};

}  // namespace stallprof::unwind
