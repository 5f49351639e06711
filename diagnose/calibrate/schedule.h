// How many rounds a calibration has, and how long they take.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "diagnose/calibrate/trial.h"

namespace stallprof::diagnose {

// The number of rounds follows from the time. Stopping once the figures look good would make their
// intervals too narrow.
class Budget {
 public:
  Budget(std::optional<double> asked_seconds, bool has_program);

  double wanted_seconds() const { return wanted_seconds_; }
  std::size_t Rounds(double round_seconds) const;
  // Whether the fewest rounds that give an interval come near enough to the time wanted.
  bool Affords(double round_seconds) const;
  // A program that runs longer than this could not be afforded.
  double TrialSeconds() const;
  // How long each copy of a kernel times itself.
  double KernelSeconds(std::size_t copies_per_round) const;

 private:
  double wanted_seconds_;
  double longest_seconds_;
  std::size_t wanted_rounds_;
};

// Whether the control is so far from telling `target` that `rounds` in all would not get it there.
bool IsHopeless(const std::vector<double>& controls, std::size_t rounds, double target);

// The number of profiled copies in each batch of a round, to which each adds two plain ones.
// Copies that run one at a time make one batch.
std::vector<std::size_t> Batches(std::size_t settings, std::size_t copies_at_once);

double RoundSeconds(const Trial& trial, const std::vector<std::size_t>& batches, bool is_together);

std::string DurationText(double seconds);  // 40 s, 3 min or 2.5 h

}  // namespace stallprof::diagnose
