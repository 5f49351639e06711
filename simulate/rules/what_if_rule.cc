#include "simulate/rules/what_if_rule.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

namespace stallprof::simulate {
namespace {

class WhatIfParser {
 public:
  WhatIfParser(const std::string& text, const Machine& machine, Names& names)
      : scanner_("--what-if", text), names_(names), rule_{text, machine} {}

  absl::StatusOr<WhatIfRule> Parse() {
    const std::vector<std::string> verbs = {"pad",     "align",      "transpose", "split",
                                            "reorder", "interleave", "pack",      "cache"};
    do {
      const std::size_t verb = scanner_.Choose("a change", verbs);
      if (verb + 1 == verbs.size()) {
        ReadCache();
      } else {
        rule_.changes.push_back(ReadLayout(static_cast<Kind>(verb)));
      }
    } while (scanner_.Accept(";") && !scanner_.AtEnd());
    if (!scanner_.AtEnd()) {
      scanner_.FailExpecting("the end", "Put ';' between changes that are to be made together.");
    }
    if (!scanner_.status().ok()) return scanner_.status();
    return std::move(rule_);
  }

 private:
  using Kind = LayoutChange::Kind;
  static constexpr std::uint64_t kMostBytes = std::uint64_t{1} << 30;

  bool EndsChange() const { return scanner_.AtEnd() || scanner_.Sees(";"); }

  void FailWith(const Spot& spot, const absl::Status& status) {
    if (status.ok()) return;
    const std::pair<std::string, std::string> parts = absl::StrSplit(status.message(), '\n');
    scanner_.Fail(spot, parts.first, parts.second);
  }

  void ReadCache() {
    const Spot start = scanner_.spot();
    const std::size_t level = scanner_.Choose("a level", {"L1", "L2", "L3", "TLB", "RAM"});
    const std::vector<std::string> keys = KeysOf(level);
    do {
      const std::string& key = keys[scanner_.Choose("a property", keys)];
      scanner_.Accept("=");
      const Spot spot = scanner_.spot();
      const std::string value = scanner_.TakeName("a value", "Write it like this: size=64KiB");
      FailWith(spot, SetKey(rule_.machine, level, key, value));
      scanner_.Accept(",");
    } while (!EndsChange());
    FailWith(start, CheckGeometry(rule_.machine, level));
  }

  NameSet ReadArray() {
    const Spot spot = scanner_.spot();
    const NameSet array = names_.Take(Name::Kind::kData, scanner_);
    if ((changed_ & array) != 0) {
      scanner_.Fail(spot, "this rule has already changed that structure",
                    "Try each change in a --what-if of its own.");
    }
    changed_ |= array;
    return array;
  }

  void ReadFields(LayoutChange& change) {
    do {
      change.fields.push_back(names_.Take(Name::Kind::kField, scanner_));
    } while (scanner_.Accept(","));
  }

  void ReadShape(LayoutChange& change) {
    while (!EndsChange()) {
      const bool is_row = scanner_.Choose("row= or element=", {"row", "element"}) == 0;
      scanner_.Accept("=");
      (is_row ? change.row_elements : change.element_bytes) = scanner_.TakeBytes(kMostBytes);
    }
  }

  LayoutChange ReadLayout(Kind kind) {
    LayoutChange change{kind, {ReadArray()}};
    if (kind == Kind::kPad) {
      scanner_.Expect("by", "Write it like this: pad A by 64");
      change.bytes = scanner_.TakeBytes(kMostBytes);
      scanner_.Accept("bytes");
    } else if (kind == Kind::kAlign) {
      scanner_.Expect("to", "Write it like this: align A to 64");
      const Spot spot = scanner_.spot();
      change.bytes = scanner_.TakeBytes(kMostBytes);
      if ((change.bytes & (change.bytes - 1)) != 0) {
        scanner_.Fail(spot, "an alignment must be a power of two", "Use one such as 64 or 4KiB.");
      }
      scanner_.Accept("bytes");
    } else if (kind == Kind::kReorder) {
      scanner_.Expect("as", "Name the fields to put first: reorder A as next, key");
      ReadFields(change);
    } else if (kind == Kind::kSplit && scanner_.Accept("by")) {
      ReadFields(change);
    } else if (kind == Kind::kInterleave) {
      while (scanner_.Accept("and") || scanner_.Accept("with") || scanner_.Accept(",")) {
        change.arrays.push_back(ReadArray());
      }
      if (change.arrays.size() == 1) {
        scanner_.FailExpecting("'and'", "Write it like this: interleave A and B");
      }
    }
    if (kind == Kind::kPad || kind == Kind::kTranspose || kind == Kind::kInterleave) {
      ReadShape(change);
    }
    return change;
  }

  Scanner scanner_;
  Names& names_;
  WhatIfRule rule_;
  NameSet changed_ = 0;
};

}  // namespace

absl::StatusOr<WhatIfRule> ParseWhatIf(const std::string& text, const Machine& machine,
                                       Names& names) {
  return WhatIfParser(text, machine, names).Parse();
}

}  // namespace stallprof::simulate
