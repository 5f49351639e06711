#include "events/formula.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

namespace stallprof::events {
namespace {

constexpr std::size_t kMostSteps = 1000;
constexpr int kDeepestNesting = 50;

bool StartsName(char letter) { return absl::ascii_isalpha(letter) || letter == '_'; }
bool ContinuesName(char letter) {
  return absl::ascii_isalnum(letter) || letter == '_' || letter == '.';
}

bool IsMissing(const Formula::Value& value) { return value.silent || !value.reason.empty(); }

template <typename T>
T Pop(std::vector<T>& stack) {
  T top = std::move(stack.back());
  stack.pop_back();
  return top;
}

}  // namespace

// Recursive descent. Each rule appends its steps, or sets the error and returns false.
class Formula::Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  absl::StatusOr<Formula> Parse() && {
    if (!Sum(0) || !(AtEnd() || Expected("an operator"))) return error_;
    formula_.ListNames();
    return std::move(formula_);
  }

 private:
  bool Sum(int depth) {
    if (!Product(depth)) return false;
    for (;;) {
      const bool adds = Take('+');
      if (!adds && !Take('-')) return true;
      if (!Product(depth) || !Append({adds ? Operation::kAdd : Operation::kSubtract})) return false;
    }
  }

  bool Product(int depth) {
    if (!Factor(depth)) return false;
    for (;;) {
      const bool multiplies = Take('*');
      if (!multiplies && !Take('/')) return true;
      if (!Factor(depth) || !Append({multiplies ? Operation::kMultiply : Operation::kDivide})) {
        return false;
      }
    }
  }

  bool Factor(int depth) {
    if (depth > kDeepestNesting) {
      return Fail(fmt::format("it nests more than {} deep", kDeepestNesting));
    }
    if (Take('(')) return Sum(depth + 1) && Require(')');
    const bool is_negated = Take('-');
    const char next = AtEnd() ? '\0' : text_[position_];
    if (absl::ascii_isdigit(next) || next == '.') return Number(is_negated ? -1 : 1);
    if (is_negated) {
      return Append({Operation::kNumber, -1}) && Factor(depth + 1) &&
             Append({Operation::kMultiply});
    }
    return StartsName(next) ? NameOrCall(depth) : Expected("a number, a name or '('");
  }

  bool Number(double sign) {
    double number = 0;
    const auto [end, error] =
        std::from_chars(text_.data() + position_, text_.data() + text_.size(), number);
    if (error == std::errc::result_out_of_range) return Fail("a number is out of range");
    if (error != std::errc()) return Expected("a number");
    position_ = end - text_.data();
    return Append({Operation::kNumber, sign * number});
  }

  bool NameOrCall(int depth) {
    const std::size_t start = position_;
    while (position_ < text_.size() && ContinuesName(text_[position_])) ++position_;
    std::string name(text_.substr(start, position_ - start));
    absl::AsciiStrToLower(&name);
    if (!Take('(')) return Append({Operation::kName, 0, std::move(name)});
    if (name != "min" && name != "max") {
      position_ = start;
      return Fail(fmt::format("min and max are the only functions, but '{}' is called", name));
    }
    return Sum(depth + 1) && Require(',') && Sum(depth + 1) && Require(')') &&
           Append({name == "min" ? Operation::kMin : Operation::kMax});
  }

  bool Append(Step step) {
    formula_.steps_.push_back(std::move(step));
    return formula_.steps_.size() <= kMostSteps ||
           Fail(fmt::format("it passes {} numbers, names and operators", kMostSteps));
  }

  // Skips white space, and the no-break spaces of a formula that was copied from a web page.
  bool AtEnd() {
    for (; position_ < text_.size(); ++position_) {
      if (text_.substr(position_, 2) == "\u00a0") {
        ++position_;
      } else if (!absl::ascii_isspace(text_[position_])) {
        break;
      }
    }
    return position_ == text_.size();
  }

  bool Take(char symbol) {
    if (AtEnd() || text_[position_] != symbol) return false;
    ++position_;
    return true;
  }

  bool Require(char symbol) { return Take(symbol) || Expected(fmt::format("'{}'", symbol)); }

  bool Expected(std::string_view wanted) {
    const std::string found = AtEnd() ? "the end"
                              : absl::ascii_isgraph(text_[position_])
                                  ? fmt::format("'{}'", text_[position_])
                                  : "a character that is not printable ASCII";
    return Fail(fmt::format("expected {} but found {}", wanted, found));
  }

  bool Fail(std::string_view cause) {
    error_ = absl::InvalidArgumentError(fmt::format("{} at column {}", cause, position_ + 1));
    return false;
  }

  std::string_view text_;
  std::size_t position_ = 0;
  Formula formula_;
  absl::Status error_;
};

absl::StatusOr<Formula> Formula::Parse(std::string_view text) { return Parser(text).Parse(); }

Formula Formula::Constant(double number) {
  Formula formula;
  formula.steps_.push_back({Operation::kNumber, number});
  return formula;
}

bool Formula::IsName(std::string_view text) {
  return !text.empty() && StartsName(text[0]) &&
         std::all_of(text.begin(), text.end(), ContinuesName);
}

void Formula::ListNames() {
  for (const Step& step : steps_) {
    if (step.operation == Operation::kName &&
        std::find(names_.begin(), names_.end(), step.name) == names_.end()) {
      names_.push_back(step.name);
    }
  }
}

double Formula::Apply(Operation operation, double left, double right) {
  switch (operation) {
    case Operation::kAdd:
      return left + right;
    case Operation::kSubtract:
      return left - right;
    case Operation::kMultiply:
      return left * right;
    case Operation::kDivide:
      return left / right;
    case Operation::kMin:
      return std::min(left, right);
    default:
      return std::max(left, right);
  }
}

Formula::Value Formula::Evaluate(absl::FunctionRef<Value(const std::string&)> value_of) const {
  struct Operand {
    Value value;
    std::size_t begin;  // Its first step.
    bool is_constant;
  };
  const auto combine = [this](std::size_t at, const Operand& left, const Operand& right) -> Value {
    const Operation operation = steps_[at].operation;
    const Value& a = left.value;
    const Value& b = right.value;
    if (IsMissing(a) && !a.silent) return a;
    if (IsMissing(b) && !b.silent) return b;
    if (operation == Operation::kAdd && (a.silent || b.silent)) return b.silent ? a : b;
    if (a.silent || b.silent) {
      const bool is_scaled =
          (operation == Operation::kMultiply && (left.is_constant || right.is_constant)) ||
          (operation == Operation::kDivide && right.is_constant && b.number != 0);
      return {0, a.silent ? a.reason : b.reason, is_scaled};
    }
    if (operation == Operation::kDivide && b.number == 0) {
      return {0, fmt::format("it divides by {}, which is 0", TextOf(right.begin, at))};
    }
    const double number = Apply(operation, a.number, b.number);
    return std::isfinite(number) ? Value{number} : Value{0, "it is too large a number"};
  };

  std::vector<Operand> stack;
  for (std::size_t at = 0; at < steps_.size(); ++at) {
    const Step& step = steps_[at];
    if (step.operation == Operation::kNumber) {
      stack.push_back({{step.number}, at, true});
    } else if (step.operation == Operation::kName) {
      Value value = value_of(step.name);
      if (value.reason.empty() && value.silent) value.reason = step.name + " counted nothing";
      if (value.reason.empty() && !std::isfinite(value.number)) {
        value = {0, step.name + " is not a finite number"};
      }
      stack.push_back({std::move(value), at, false});
    } else {
      const Operand right = Pop(stack);
      Operand& left = stack.back();
      left = {combine(at, left, right), left.begin, left.is_constant && right.is_constant};
    }
  }
  return Pop(stack).value;
}

std::optional<std::map<std::string, double>> Formula::LinearTerms() const {
  struct Sum {
    std::map<std::string, double> terms;
    double constant = 0;
  };
  std::vector<Sum> stack;
  for (const Step& step : steps_) {
    const Operation operation = step.operation;
    if (operation == Operation::kNumber) {
      stack.push_back({{}, step.number});
      continue;
    }
    if (operation == Operation::kName) {
      stack.push_back({{{step.name, 1}}});
      continue;
    }
    Sum right = Pop(stack);
    Sum& left = stack.back();
    if (operation == Operation::kMultiply && left.terms.empty()) std::swap(left, right);
    const bool scales = operation == Operation::kMultiply || operation == Operation::kDivide;
    if (operation == Operation::kAdd || operation == Operation::kSubtract) {
      for (const auto& [name, factor] : right.terms) {
        left.terms[name] = Apply(operation, left.terms[name], factor);
      }
    } else if (right.terms.empty() && (scales || left.terms.empty())) {
      for (auto& [name, factor] : left.terms) factor = Apply(operation, factor, right.constant);
    } else {
      return std::nullopt;
    }
    left.constant = Apply(operation, left.constant, right.constant);
  }
  Sum sum = Pop(stack);
  const bool is_finite = std::all_of(sum.terms.begin(), sum.terms.end(),
                                     [](const auto& term) { return std::isfinite(term.second); });
  if (sum.terms.empty() || sum.constant != 0 || !is_finite) return std::nullopt;
  return std::move(sum.terms);
}

// `left` and `right` are the first steps of the last two operands.
absl::Status Formula::AppendFolded(Operation operation, std::size_t left, std::size_t right) {
  const bool left_is_number = right == left + 1 && steps_[left].operation == Operation::kNumber;
  const bool right_is_number = steps_.back().operation == Operation::kNumber;
  const auto left_is = [&](double n) { return left_is_number && steps_[left].number == n; };
  const auto right_is = [&](double n) { return right_is_number && steps_[right].number == n; };
  const bool multiplies = operation == Operation::kMultiply;
  const bool divides = operation == Operation::kDivide;
  const bool adds = operation == Operation::kAdd;

  if (divides && right_is(0)) return absl::InvalidArgumentError("it divides by zero");
  if ((left_is_number && right_is_number) || (multiplies && (left_is(0) || right_is(0)))) {
    const double number = Apply(operation, left_is_number ? steps_[left].number : 0,
                                right_is_number ? steps_[right].number : 0);
    if (!std::isfinite(number)) return absl::InvalidArgumentError("its constants overflow");
    steps_.resize(left);
    steps_.push_back({Operation::kNumber, number});
  } else if (((multiplies || divides) && right_is(1)) ||
             ((adds || operation == Operation::kSubtract) && right_is(0))) {
    steps_.pop_back();
  } else if ((multiplies && left_is(1)) || (adds && left_is(0))) {
    steps_.erase(steps_.begin() + static_cast<std::ptrdiff_t>(left));
  } else {
    steps_.push_back({operation});
  }
  return absl::OkStatus();
}

absl::StatusOr<Formula> Formula::Substitute(
    absl::FunctionRef<const Formula*(const std::string&)> formula_of) const {
  Formula result;
  std::vector<std::size_t> begins;
  for (const Step& step : steps_) {
    if (step.operation == Operation::kNumber || step.operation == Operation::kName) {
      begins.push_back(result.steps_.size());
      const Formula* inner = step.operation == Operation::kName ? formula_of(step.name) : nullptr;
      if (inner == nullptr) {
        result.steps_.push_back(step);
      } else {
        result.steps_.insert(result.steps_.end(), inner->steps_.begin(), inner->steps_.end());
      }
    } else {
      const std::size_t right = Pop(begins);
      absl::Status folded = result.AppendFolded(step.operation, begins.back(), right);
      if (!folded.ok()) return folded;
    }
    if (result.steps_.size() > kMostSteps) {
      return absl::ResourceExhaustedError(
          fmt::format("it expands to more than {} numbers, names and operators", kMostSteps));
    }
  }
  result.ListNames();
  return result;
}

std::string Formula::TextOf(std::size_t begin, std::size_t end) const {
  enum Binding { kSum, kProduct, kAtom };
  struct Part {
    std::string text;
    Binding binding = kAtom;
  };
  const auto enclosed_if = [](bool needed, const Part& part) {
    return needed ? "(" + part.text + ")" : part.text;
  };
  std::vector<Part> stack;
  for (std::size_t at = begin; at < end; ++at) {
    const Step& step = steps_[at];
    const Operation operation = step.operation;
    if (operation == Operation::kNumber || operation == Operation::kName) {
      stack.push_back({operation == Operation::kName ? step.name : fmt::to_string(step.number)});
      continue;
    }
    const Part right = Pop(stack);
    Part& left = stack.back();
    if (operation == Operation::kMin || operation == Operation::kMax) {
      left = {fmt::format("{}({}, {})", operation == Operation::kMin ? "min" : "max", left.text,
                          right.text)};
      continue;
    }
    const char symbol = operation == Operation::kAdd        ? '+'
                        : operation == Operation::kSubtract ? '-'
                        : operation == Operation::kMultiply ? '*'
                                                            : '/';
    const Binding binding = symbol == '+' || symbol == '-' ? kSum : kProduct;
    left = {fmt::format("{} {} {}", enclosed_if(left.binding < binding, left), symbol,
                        enclosed_if(right.binding <= binding, right)),
            binding};
  }
  return Pop(stack).text;
}

}  // namespace stallprof::events
