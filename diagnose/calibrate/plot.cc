#include "diagnose/calibrate/plot.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "report/units.h"

namespace stallprof::diagnose {
namespace {

constexpr std::size_t kMargin = 8;
constexpr std::size_t kWidestGroup = 14;
constexpr int kRowsPerDecade = 5;
constexpr int kLowestRow = -kRowsPerDecade;
constexpr int kHighestRow = 3 * kRowsPerDecade;

// Row 0 is the target. All that is a tenth of it or less lies on the lowest.
int RowOf(double share, double target) {
  const double row = kRowsPerDecade * std::log10(std::max(share / target, 1e-9));
  return static_cast<int>(std::lround(std::clamp<double>(row, kLowestRow, kHighestRow)));
}

// For each line, the first letter of its name that no earlier line has.
std::string MarksOf(const Plot& plot) {
  if (plot.lines.size() == 1) return "*";
  std::string marks;
  for (const Plot::Line& line : plot.lines) {
    const std::size_t unused = line.name.find_first_not_of(marks + "-");
    marks += unused == std::string::npos ? '*' : line.name[unused];
  }
  return marks;
}

std::string Coloured(char mark, std::size_t line, bool colour) {
  constexpr std::array kColours = {36, 32, 35, 33, 34, 31};
  return colour ? fmt::format("\x1b[{}m{}\x1b[0m", kColours.at(line % kColours.size()), mark)
                : std::string(1, mark);
}

std::string Axis(int row, double target) {
  const double percent = 100 * target * std::pow(10, static_cast<double>(row) / kRowsPerDecade);
  const std::string label =
      percent < 9.95 ? fmt::format("{:.2g}%", percent) : fmt::format("{:.0f}%", percent);
  return fmt::format("{:>{}} |", (row == kLowestRow ? "≤" : "") + label, kMargin - 2);
}

class Canvas {
 public:
  Canvas(const Plot& plot, const report::Terminal& terminal)
      : plot_(plot), marks_(MarksOf(plot)), colour_(terminal.colour) {
    const std::size_t room = terminal.width - kMargin;
    std::size_t narrowest = plot.lines.size();
    for (const std::string& rate : plot.rates) narrowest = std::max(narrowest, rate.size());
    group_ = std::max(narrowest + 1, std::min(room / plot.rates.size(), kWidestGroup));
    groups_across_ = std::max<std::size_t>(room / group_, 1);
    for (const Plot::Line& line : plot.lines) {
      for (const Estimate& overhead : line.overheads) {
        top_ = std::max(top_, RowOf(overhead.high(), plot.target));
      }
    }
  }

  // Rates that do not fit the width go on in another panel.
  std::string Panels() const {
    std::string text;
    for (std::size_t first = 0; first < plot_.rates.size(); first += groups_across_) {
      const std::size_t end = std::min(first + groups_across_, plot_.rates.size());
      for (int row = top_; row >= kLowestRow; --row) {
        std::string line = Axis(row, plot_.target);
        for (std::size_t rate = first; rate < end; ++rate) line += Group(row, rate);
        text += Ended(line);
      }
      text += Ended(std::string(kMargin - 1, ' ') + '+' + std::string((end - first) * group_, '-'));
      std::string labels(kMargin, ' ');
      for (std::size_t rate = first; rate < end; ++rate) {
        labels += fmt::format("{:^{}}", plot_.rates[rate], group_);
      }
      text += Ended(labels);
    }
    return text;
  }

  std::string Legend() const {
    std::string text;
    for (std::size_t line = 0; line < marks_.size(); ++line) {
      text += fmt::format("{} {}, ", marks_[line], plot_.lines[line].name);
    }
    return text + "with dots for the 95% interval and === for the target";
  }

 private:
  static std::string Ended(std::string line) {
    return line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }

  std::string Group(int row, std::size_t rate) const {
    std::vector<std::string> cells(group_, row == 0 ? "=" : " ");
    const std::size_t stride = 2 * marks_.size() + 2 <= group_ ? 2 : 1;
    const std::size_t left = (group_ - 1 - stride * (marks_.size() - 1)) / 2;
    for (std::size_t line = 0; line < marks_.size(); ++line) {
      const Estimate& overhead = plot_.lines[line].overheads[rate];
      if (row < RowOf(overhead.low(), plot_.target) || row > RowOf(overhead.high(), plot_.target)) {
        continue;
      }
      const char mark = row == RowOf(overhead.value, plot_.target) ? marks_[line] : ':';
      cells[left + stride * line] = Coloured(mark, line, colour_);
    }
    return fmt::to_string(fmt::join(cells, ""));
  }

  const Plot& plot_;
  std::string marks_;
  bool colour_;
  std::size_t group_;
  std::size_t groups_across_;
  int top_ = 1;
};

}  // namespace

std::string Draw(const Plot& plot, const report::Terminal& terminal) {
  const Canvas canvas(plot, terminal);
  return report::Wrap(report::Printable(plot.title), terminal.width) + canvas.Panels() +
         report::Wrap(report::Printable(canvas.Legend()), terminal.width);
}

}  // namespace stallprof::diagnose
