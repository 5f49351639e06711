#include "profile/heap_curve.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>
#include <vector>

namespace stallprof::profile {

std::string EncodeCurve(const Curve& curve) {
  const auto whole = [](double number) { return std::llrint(std::clamp(number, 0.0, 9e18)); };
  std::string text;
  for (const Estimate& point : curve) {
    absl::StrAppend(&text, text.empty() ? "[[" : ",[", whole(point.value), ",", whole(point.error),
                    "]");
  }
  text += ']';
  text.shrink_to_fit();
  return text;
}

std::optional<Curve> DecodeCurve(const std::string& text) {
  std::vector<absl::string_view> numbers;
  for (std::size_t start = 0, at = 0; at <= text.size(); ++at) {
    if (at < text.size() && text[at] != '[' && text[at] != ']' && text[at] != ',') continue;
    if (at > start) numbers.emplace_back(&text[start], at - start);
    start = at + 1;
  }
  if (numbers.size() != 2 * kCurveSlices) return std::nullopt;
  Curve curve;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    double& number = i % 2 == 0 ? curve[i / 2].value : curve[i / 2].error;
    if (!absl::SimpleAtod(numbers[i], &number) || !std::isfinite(number) || number < 0) {
      return std::nullopt;
    }
  }
  return curve;
}

bool GrowsSteadily(const Curve& curve, double final_bytes) {
  constexpr std::size_t kParts = 8;
  constexpr std::size_t kLateParts = 2;
  constexpr double kRise = 0.03;  // Of the final size. Even growth gives an eighth.
  constexpr double kFall = 0.1;
  int rises = 0;
  bool rises_late = false;
  double before = 0;
  for (std::size_t part = 1; part <= kParts; ++part) {
    const double level = part == kParts ? final_bytes : curve[part * kCurveSlices / kParts].value;
    if (before - level > kFall * final_bytes) return false;
    if (level - before > kRise * final_bytes) {
      ++rises;
      rises_late |= part > kParts - kLateParts;
    }
    before = level;
  }
  return rises >= 5 && rises_late;
}

}  // namespace stallprof::profile
