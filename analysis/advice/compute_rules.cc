// Bound by the core itself: loops that could do more at once, slow libraries, and branches.
#include <fmt/format.h>

#include <algorithm>

#include "analysis/advice/rules.h"
#include "analysis/code_costs.h"
#include "analysis/loop_costs.h"
#include "analysis/metrics.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using profile::kNoId;

std::ptrdiff_t AccessesThatAre(const LoopCost& cost, std::string_view pattern) {
  return std::ranges::count_if(
      cost.accesses, [&](const AccessCost& own) { return own.access->pattern == pattern; });
}

// Most of its instructions go to and from variables on the stack, its counter among them.
bool IsUnoptimised(const profile::Loop& loop, const LoopCost& cost) {
  const std::ptrdiff_t fixed = AccessesThatAre(cost, "fixed");
  const auto is_counter = [](const AccessCost& own) {
    return own.access->pattern == "fixed" && own.access->kind == "update";
  };
  return loop.vector_bits == 0 && fixed >= 4 && 3 * fixed >= 2 * std::ssize(cost.accesses) &&
         3 * fixed >= loop.instructions && std::ranges::any_of(cost.accesses, is_counter);
}

bool LooksVectorisable(const profile::Catalog& catalog, const LoopCost& cost) {
  const profile::Loop& loop = catalog.loop_rows.loops[cost.loop];
  const std::ptrdiff_t streams = AccessesThatAre(cost, "unit-stride");
  const auto stores_in_place = [](const AccessCost& own) {
    return own.access->pattern == "fixed" && own.access->kind != "load";
  };
  return loop.vector_bits == 0 && loop.flops > 0 && loop.calls == 0 && streams > 0 &&
         streams + AccessesThatAre(cost, "fixed") == std::ssize(cost.accesses) &&
         std::ranges::none_of(cost.accesses, stores_in_place) &&
         std::ranges::count(catalog.loop_rows.loops, cost.loop, &profile::Loop::parent) == 0;
}

// Debian's and Red Hat's names for the Fortran originals. OpenBLAS under the same name has others.
bool IsReferenceBlas(const profile::Catalog& catalog, const profile::Location& location) {
  const Id module = catalog.functions[location.function].module;
  if (module == kNoId || !catalog.modules[module].name.starts_with("libblas.so")) return false;
  return std::ranges::none_of(catalog.modules, [](const profile::Module& other) {
    const auto is_of = [&other](const char* word) {
      return other.path.find(word) != std::string::npos;
    };
    return is_of("openblas") || is_of("blis") || is_of("mkl") || is_of("atlas");
  });
}

}  // namespace

void FindSlowLoops(const Facts& facts, Findings& findings) {
  constexpr double kLanes = 4;  // Of doubles, with AVX2.
  if (!facts.HasTime()) return;
  const profile::Catalog& catalog = facts.catalog();
  for (const LoopCost& cost : LoopCosts(facts.own)) {
    const double self = facts.own.Share(static_cast<double>(cost.self.weight));
    if (!facts.Exceeds(self, kNotableShare)) break;
    const profile::Loop& loop = catalog.loop_rows.loops[cost.loop];
    const profile::Location& location = catalog.locations[loop.location];
    if (IsRuntime(catalog, location) || IsReferenceBlas(catalog, location)) continue;
    const double busy = self - cost.stalls.share();
    Advice advice{
        .hypothesis = "compute", .place = PlaceOfLoop(catalog, cost.loop), .view = "loops"};
    advice.evidence =
        fmt::format("{} takes {} of the CPU time", advice.place.text, FormatPercent(self));
    if (IsUnoptimised(loop, cost)) {
      advice.finding = "unoptimised code";
      advice.share = busy * facts.cpu_share;
      advice.evidence +=
          ", and keeps its variables in memory, as a build without optimisation does.";
      advice.action = "Build it with -O2 or -O3.";
    } else if (busy > self / 2 && location.line != 0 && LooksVectorisable(catalog, cost)) {
      advice.finding = "scalar loop";
      advice.is_hint = true;
      advice.share = busy * (1 - 1 / kLanes) * facts.cpu_share;
      advice.evidence += ", and goes through its arrays in order, but one number at a time.";
      advice.action =
          "Vectorise this loop, unless each turn needs the one before: build with -O3 "
          "-march=native, "
          "and mark it `omp simd` (-fopenmp-simd), with a reduction clause if it sums.";
    } else {
      continue;
    }
    std::vector<bool> paths;
    paths.reserve(catalog.paths.size());
    for (const profile::Path& path : catalog.paths) {
      paths.push_back(catalog.locations[path.location].loop == cost.loop);
    }
    advice.part_of = SamplesOn(std::move(paths));
    findings.push_back(std::move(advice));
  }
}

void FindLibraryTime(const Facts& facts, Findings& findings) {
  struct Library {
    const char* finding;
    const char* what;
    const char* action;
    bool is_hint;
    bool (*holds)(const profile::Catalog&, const profile::Location&);
  };
  static constexpr std::array<Library, 3> kLibraries = {{
      {"reference BLAS", "the reference BLAS, which is not optimised",
       "Link to a tuned BLAS, such as OpenBLAS, BLIS or MKL.", false, IsReferenceBlas},
      {"math library calls", "the math library",
       "Move calls whose arguments do not change out of the loop, write small whole powers as "
       "products, or vectorise the loop with -O3 -ffast-math.",
       true,
       [](const profile::Catalog& catalog, const profile::Location& location) {
         const std::string_view module = ModuleNameOf(catalog, location);
         return module.starts_with("libm.") || module.starts_with("libm-");
       }},
      {"formatted numbers", "turning numbers into text or back",
       "Read and write large arrays in binary, or convert with to_chars and from_chars.", false,
       [](const profile::Catalog& catalog, const profile::Location& location) {
         const std::string& name = catalog.functions[location.function].name;
         const auto has = [&name](const char* word) {
           return name.find(word) != std::string::npos;
         };
         return IsRuntime(catalog, location) &&
                (has("printf_fp") || has("strtod") || has("strtof") || has("transfer_real"));
       }},
  }};
  if (!facts.HasTime()) return;
  const profile::Catalog& catalog = facts.catalog();
  for (const Library& library : kLibraries) {
    std::vector<bool> paths = PathsUnder(catalog, [&](const profile::Location& location) {
      return library.holds(catalog, location);
    });
    const OwnCost cost = CostOf(facts, paths);
    if (!facts.Exceeds(cost.share, kNotableShare)) continue;
    const CodePlace place = PlaceOfPath(catalog, cost.path);
    const bool is_called = cost.callee != catalog.functions[place.function].name;
    findings.push_back(
        {.hypothesis = "compute",
         .finding = library.finding,
         .place = place,
         .share = cost.share * facts.cpu_share,
         .evidence = fmt::format("{} of the CPU time goes to {}, most of all {}in {}.",
                                 FormatPercent(cost.share), library.what,
                                 is_called ? "to " + Brief(cost.callee) + " " : "", place.text),
         .action = library.action,
         .view = "callers",
         .is_hint = library.is_hint,
         .part_of = SamplesOn(std::move(paths))});
  }
}

// Only counters can tell.
void FindMispredictions(const Facts& facts, Findings& findings) {
  const profile::Catalog& catalog = facts.catalog();
  if (!Metrics::AreCounted(catalog) || facts.selection.sum().samples < kFewSamples) return;
  const Metrics metrics(facts.selection.profile());
  // A misprediction costs 12 to 20 cycles on today's servers.
  const Metrics::Metric lost{.formula = *events::Formula::Parse("20 * branch_misses / cycles")};
  const double share =
      std::min(metrics.Evaluate(lost, CountsOf(facts.selection)).value.value_or(0), 1.0);
  if (share < 2 * kNotableShare) return;
  std::vector<Id> function_of;
  function_of.reserve(catalog.paths.size());
  for (const profile::Path& path : catalog.paths) {
    function_of.push_back(catalog.locations[path.location].function);
  }
  const std::vector<Counts> counts =
      CountsByRow(facts.selection, function_of, {}, catalog.functions.size());
  const std::vector<CodeCost> costs = CodeCosts(
      facts.own, Split::kMainLoops,
      [](const profile::Total& total) { return static_cast<double>(total.tally.weight); });
  if (costs.empty()) return;
  const CodeCost& worst = *std::ranges::max_element(costs, {}, [&](const CodeCost& cost) {
    return cost.weight * metrics.Evaluate(lost, counts[cost.function]).value.value_or(share);
  });
  const CodePlace place{Brief(NameOf(catalog, worst)), worst.function, worst.file, worst.line};
  findings.push_back(
      {"branches", "mispredicted branches", place, share * facts.cpu_share,
       fmt::format("Mispredicted branches cost up to {} of the cycles, most of all in {}.",
                   FormatPercent(share), place.text),
       "Sort or group the data so that its tests fall the same way in a row, or compute both sides "
       "and select.",
       "functions"});
}

}  // namespace stallprof::analysis
