// A rule of --probe: `on CONDITION do ACTION, ...`. docs/probes.md gives the language.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "simulate/model/machine.h"
#include "simulate/rules/names.h"

namespace stallprof::simulate {

struct ProbeRule {
  enum class Subject : std::uint8_t {
    kEntry,
    kExit,
    kInstruction,
    kFlip,
    kLoad,
    kStore,
    kAccess,
    kHit,
    kMiss,
  };

  // An event; or with a threshold, a counter of such events.
  struct Term {
    struct Threshold {
      std::uint64_t count = 0;
      bool if_below = false;
      bool if_equal = false;
      bool if_above = false;
    };
    Subject subject;
    std::size_t level = 0;
    NameSet data = 0;  // These two are 0 for any.
    NameSet function = 0;
    std::optional<Threshold> threshold;
  };

  struct Node {
    enum class Kind : std::uint8_t { kTerm, kNot, kAnd, kOr };
    Kind kind;
    std::size_t left;  // A term, or an earlier node.
    std::size_t right = 0;
  };

  struct Action {
    enum class Kind : std::uint8_t { kCount, kPrint, kActivate, kDeactivate, kCall };
    Kind kind;
    std::string handler;
    Spot spot;  // Of the handler.
  };

  std::string text;
  std::vector<Term> terms;
  std::vector<Node> nodes;  // The last is the whole condition.
  std::vector<Action> actions;
};

absl::StatusOr<ProbeRule> ParseProbe(const std::string& text, const Machine& machine, Names& names);

}  // namespace stallprof::simulate
