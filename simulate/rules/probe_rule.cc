#include "simulate/rules/probe_rule.h"

#include <fmt/format.h>

namespace stallprof::simulate {
namespace {

using Subject = ProbeRule::Subject;

struct ProbeWord {
  std::string word;
  Subject subject;
  bool is_counter;
  std::size_t level = 0;
};

std::vector<ProbeWord> ProbeWords() {
  std::vector<ProbeWord> words = {
      {"funcEntry", Subject::kEntry, false},
      {"funcExit", Subject::kExit, false},
      {"Load", Subject::kLoad, false},
      {"Store", Subject::kStore, false},
      {"Access", Subject::kAccess, false},
      {"funcEntries", Subject::kEntry, true},
      {"funcExits", Subject::kExit, true},
      {"Loads", Subject::kLoad, true},
      {"Stores", Subject::kStore, true},
      {"Accesses", Subject::kAccess, true},
      {"Instructions", Subject::kInstruction, true},
      {"ExInstructions", Subject::kInstruction, true},
      {"Flips", Subject::kFlip, true},
  };
  for (std::size_t level = 0; level < kLevelNames.size(); ++level) {
    const std::string name(kLevelNames[level]);
    words.insert(words.end(), {{name + "Hit", Subject::kHit, false, level},
                               {name + "Miss", Subject::kMiss, false, level},
                               {name + "Hits", Subject::kHit, true, level},
                               {name + "Misses", Subject::kMiss, true, level}});
  }
  return words;
}

class ProbeParser {
 public:
  ProbeParser(const std::string& text, const Machine& machine, Names& names)
      : scanner_("--probe", text), machine_(machine), names_(names), rule_{text} {}

  absl::StatusOr<ProbeRule> Parse() {
    scanner_.Expect("on", "Write a rule like: on L1Miss for A in F do count");
    Either(0);
    if (!scanner_.Accept("do")) {
      scanner_.FailExpecting("'and', 'or' or 'do'", "End the rule with an action, as in: do count");
    }
    do {
      AddAction();
    } while (scanner_.Accept(",") || scanner_.Accept("and"));
    if (!scanner_.AtEnd()) {
      scanner_.FailExpecting("the end", "Separate actions with commas. Give each rule a --probe.");
    }
    if (!scanner_.status().ok()) return scanner_.status();
    return std::move(rule_);
  }

 private:
  using Kind = ProbeRule::Node::Kind;
  static constexpr int kDeepest = 32;

  std::size_t AddNode(Kind kind, std::size_t left, std::size_t right = 0) {
    rule_.nodes.push_back({kind, left, right});
    return rule_.nodes.size() - 1;
  }

  std::size_t Either(int depth) {
    std::size_t node = Both(depth);
    while (scanner_.Accept("or") || scanner_.Accept("||"))
      node = AddNode(Kind::kOr, node, Both(depth));
    return node;
  }

  std::size_t Both(int depth) {
    std::size_t node = Factor(depth);
    while (scanner_.Accept("and") || scanner_.Accept("&&")) {
      node = AddNode(Kind::kAnd, node, Factor(depth));
    }
    return node;
  }

  std::size_t Factor(int depth) {
    if (depth > kDeepest) {
      scanner_.Fail(scanner_.spot(), fmt::format("the rule nests more than {} deep", kDeepest),
                    "Leave out some brackets.");
    }
    if (scanner_.Accept("not") || scanner_.Accept("!"))
      return AddNode(Kind::kNot, Factor(depth + 1));
    if (!scanner_.Accept("(")) {
      rule_.terms.push_back(ReadTerm());
      return AddNode(Kind::kTerm, rule_.terms.size() - 1);
    }
    const std::size_t node = Either(depth + 1);
    scanner_.Expect(")", "Close the bracket.");
    return node;
  }

  ProbeRule::Term ReadTerm() {
    static const std::vector<ProbeWord> kWords = ProbeWords();
    std::vector<std::string> spellings;
    spellings.reserve(kWords.size());
    for (const ProbeWord& word : kWords) spellings.push_back(word.word);
    const Spot spot = scanner_.spot();
    const ProbeWord& word = kWords[scanner_.Choose("an event or a counter", spellings)];
    if (word.subject >= Subject::kHit && !machine_.levels[word.level]) {
      scanner_.Fail(spot, fmt::format("the simulated machine has no {}", kLevelNames[word.level]),
                    "Add that level to the file of --machine, or use another.");
    }
    ProbeRule::Term term{word.subject, word.level};
    ReadContext(word, term);
    if (word.is_counter) {
      term.threshold = ReadThreshold();
    } else if (scanner_.Peek().find_first_of("<>=") != std::string::npos) {
      scanner_.Fail(spot, fmt::format("{} is an event, which has no count to compare", word.word),
                    "Its counter has the plural, as L1Misses is that of L1Miss.");
    }
    return term;
  }

  void ReadContext(const ProbeWord& word, ProbeRule::Term& term) {
    while (scanner_.Sees("for") || scanner_.Sees("in")) {
      const bool is_data = scanner_.Sees("for");
      NameSet& set = is_data ? term.data : term.function;
      if (set != 0) {
        scanner_.Fail(scanner_.spot(), fmt::format("'{}' comes twice", scanner_.Peek()),
                      "Join two events with 'or', or use a glob.");
      } else if (is_data && word.subject < Subject::kLoad) {
        scanner_.Fail(scanner_.spot(), fmt::format("{} is about no data", word.word),
                      "Name a function with 'in'.");
      }
      scanner_.Take();
      set = names_.Take(is_data ? Name::Kind::kData : Name::Kind::kFunction, scanner_);
    }
  }

  ProbeRule::Term::Threshold ReadThreshold() {
    const std::vector<std::string> signs = {"==", "=", "!=", "<", "<=", ">", ">="};
    const std::string& sign = signs[scanner_.Choose("a comparison", signs)];
    const bool differs = sign == "!=";
    return {scanner_.TakeCount(), differs || sign[0] == '<', !differs && sign.back() == '=',
            differs || sign[0] == '>'};
  }

  void AddAction() {
    using Action = ProbeRule::Action;
    Action& action = rule_.actions.emplace_back(Action{static_cast<Action::Kind>(
        scanner_.Choose("an action", {"count", "print", "activate", "deactivate", "call"}))});
    if (action.kind != Action::Kind::kCall) return;
    action.spot = scanner_.spot();
    action.handler = scanner_.TakeName("a handler", "Name a function of --probe-library.");
  }

  Scanner scanner_;
  const Machine& machine_;
  Names& names_;
  ProbeRule rule_;
};

}  // namespace

absl::StatusOr<ProbeRule> ParseProbe(const std::string& text, const Machine& machine,
                                     Names& names) {
  return ProbeParser(text, machine, names).Parse();
}

}  // namespace stallprof::simulate
