#include "analysis/trace/clocks.h"

#include <fmt/format.h>

#include <map>
#include <optional>
#include <set>

#include "analysis/trace/replay.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using recording::CallKind;
using recording::Shape;

// Launches on one host read their two clocks a moment apart, so their offsets differ a little.
constexpr std::int64_t kSameClockNs = 100'000;
// Each launcher ties the CPU's ticks to the clock by itself.
constexpr std::int64_t kTickErrorNs = 20'000;
// Enough to see whether processes that should share a clock do.
constexpr std::int64_t kCallsToCheck = 50'000;

// What the calls of two domains say of `correction of the second - correction of the first`.
struct PairEvidence {
  LowerBounds lower;
  SpreadPoints likely;
};

class EvidenceGatherer : public TraceListener {
 public:
  explicit EvidenceGatherer(const Clocks& clocks) : clocks_(clocks) {}

  void OnMessage(const Message& message) override {
    if (!message.is_certain) return;
    const Call& receive = *message.receive;
    NoteOrder(*message.send, receive);
    // A small message that was long awaited is received as soon as it is sent.
    if (receive.links.size() == 1 && message.bytes <= 4096 &&
        receive.end_ns - receive.begin_ns > 100'000) {
      NoteMeeting(*message.send, message.send->begin_ns, receive);
    }
  }

  // Against the first domain's member and the last to arrive, since all pairs would be too many.
  void OnAllLeft(const Collective& collective) override {
    if (!collective.binds || collective.is_of_team) return;
    const bool has_root =
        collective.shape == Shape::kOneToAll || collective.shape == Shape::kAllToOne;
    const Collective::Member& hub =
        *std::ranges::min_element(collective.ended, {}, [&](const Collective::Member& member) {
          return std::pair(has_root && member.end->rank != collective.root_rank,
                           DomainOf(*member.end));
        });
    for (const Collective::Member& member : collective.ended) {
      if (collective.shape != Shape::kAllToOne) NoteOrder(*hub.start, *member.end);
      if (collective.shape != Shape::kOneToAll) NoteOrder(*member.start, *hub.end);
      if (has_root) continue;
      NoteOrder(*collective.last, *member.end);
      if (member.start == member.end) NoteMeeting(*hub.end, hub.end->end_ns, *member.end);
    }
  }

  void OnEnd(const CallPtr& call) override {
    if (call->kind() != CallKind::kMpiStartAndEnd || !call->links.empty()) return;
    if (!starts_.contains(DomainOf(*call))) starts_[DomainOf(*call)] = call;
  }

  // MPI_Init ends at about one time everywhere.
  void Finish() {
    for (const auto& [domain, call] : starts_) {
      const Call& first = *starts_.begin()->second;
      NoteMeeting(first, first.end_ns, *call);
    }
  }

  const std::map<std::pair<Id, Id>, PairEvidence>& pairs() const { return pairs_; }
  const std::set<Id>& false_domains() const { return false_domains_; }

 private:
  Id DomainOf(const Call& call) const { return clocks_.of_process[call.process].domain; }

  ClockPoint Point(const Call& later, std::int64_t earlier_ns) const {
    return {static_cast<double>(later.end_ns - clocks_.of_process[later.process].origin_ns),
            static_cast<double>(earlier_ns - later.end_ns)};
  }

  // `later` ended after `earlier` began.
  void NoteOrder(const Call& earlier, const Call& later) {
    if (DomainOf(earlier) != DomainOf(later)) {
      pairs_[{DomainOf(earlier), DomainOf(later)}].lower.Add(Point(later, earlier.begin_ns));
    } else if (earlier.process != later.process && earlier.begin_ns - later.end_ns > kSameClockNs) {
      false_domains_.insert(DomainOf(later));
    }
  }

  // `second` ended at about `time_ns` on the clock of `first`.
  void NoteMeeting(const Call& first, std::int64_t time_ns, const Call& second) {
    if (DomainOf(first) == DomainOf(second)) return;
    pairs_[{DomainOf(first), DomainOf(second)}].likely.Add(Point(second, time_ns));
  }

  const Clocks& clocks_;
  std::map<std::pair<Id, Id>, PairEvidence> pairs_;
  std::map<Id, CallPtr> starts_;
  std::set<Id> false_domains_;
};

// Fits each domain to those before it, outwards from the first, and then again to all.
class DomainSolver {
 public:
  DomainSolver(const EvidenceGatherer& gatherer, std::size_t domains)
      : edges_(domains), fits_(domains) {
    for (const auto& [pair, evidence] : gatherer.pairs()) {
      edges_[pair.first].push_back({pair.second, &evidence, false});
      edges_[pair.second].push_back({pair.first, &evidence, true});
    }
  }

  // Nothing for a domain that exchanged nothing with any other.
  std::vector<std::optional<ClockFit>> Solve() {
    std::vector<Id> order;
    for (Id first = 0; first < edges_.size(); ++first) {
      if (fits_[first] || edges_[first].empty()) continue;
      fits_[first].emplace();
      std::size_t next = order.size();
      PlaceNeighbours(first, order);
      while (next < order.size()) PlaceNeighbours(order[next++], order);
    }
    for (int sweep = 0; sweep < 3 && order.size() > 1; ++sweep) {
      for (const Id domain : order) Fit(domain);
    }
    return fits_;
  }

 private:
  struct Edge {
    Id other;
    const PairEvidence* evidence;
    bool is_second;
  };

  void PlaceNeighbours(Id domain, std::vector<Id>& order) {
    for (const Edge& edge : edges_[domain]) {
      if (fits_[edge.other]) continue;
      Fit(edge.other);
      order.push_back(edge.other);
    }
  }

  void Fit(Id domain) {
    ClockEvidence evidence;
    for (const Edge& edge : edges_[domain]) {
      if (!fits_[edge.other]) continue;
      const ClockLine& other = fits_[edge.other]->line;
      // A point's time is on the second's clock, and the first's is ahead by the value.
      const auto add = [&](const std::vector<ClockPoint>& points, std::vector<ClockPoint>& to) {
        for (const auto [time_ns, value_ns] : points) {
          to.push_back(edge.is_second
                           ? ClockPoint{time_ns, other.At(time_ns + value_ns) + value_ns}
                           : ClockPoint{time_ns + value_ns, other.At(time_ns) - value_ns});
        }
      };
      add(edge.evidence->lower.points(), edge.is_second ? evidence.lower : evidence.upper);
      add(edge.evidence->likely.points(), evidence.likely);
    }
    fits_[domain] = FitClock(evidence);
  }

  std::vector<std::vector<Edge>> edges_;
  std::vector<std::optional<ClockFit>> fits_;
};

class Aligner {
 public:
  Aligner(const profile::Profile& profile, const profile::CallLists& lists)
      : profile_(profile), catalog_(profile.catalog()), lists_(lists), traces_(lists.traces) {
    clocks_.of_process.resize(catalog_.processes.size());
    std::ranges::stable_sort(traces_, {}, [this](const profile::TraceRow& trace) {
      return catalog_.processes[trace.process].rank.value_or(0);
    });
  }

  Clocks Align() {
    FindDomains({});
    if (catalog_.run.ranks > 1 && !Fit(/*trusts_domains=*/false)) Fit(/*trusts_domains=*/true);
    clocks_.most_repair_ns += kTickErrorNs;
    return clocks_;
  }

 private:
  // Each launch's times were tied to its wall clock, which the shift undoes within a domain.
  void FindDomains(const std::set<Id>& false_domains) {
    std::map<std::string, std::vector<Id>> by_host;
    firsts_.clear();
    for (const profile::TraceRow& trace : traces_) {
      ProcessClock& clock = clocks_.of_process[trace.process];
      const profile::Process& process = catalog_.processes[trace.process];
      const auto apart_ns = [&](Id domain) {
        return static_cast<std::int64_t>(
            static_cast<std::uint64_t>(firsts_[domain].clock_offset_ns) -
            static_cast<std::uint64_t>(trace.clock_offset_ns));
      };
      const bool goes_by_rank = false_domains.contains(clock.domain);
      std::vector<Id>& domains = by_host[process.host];
      const auto same = std::ranges::find_if(domains, [&](Id domain) {
        return apart_ns(domain) > -kSameClockNs && apart_ns(domain) < kSameClockNs &&
               (!goes_by_rank || catalog_.processes[firsts_[domain].process].rank == process.rank);
      });
      if (same != domains.end()) {
        clock = {*same, apart_ns(*same)};
      } else {
        clock = {domains.emplace_back(static_cast<Id>(firsts_.size()))};
        firsts_.push_back(trace);
      }
    }
  }

  // A first guess, so that the replay which gathers the evidence has few messages under way.
  void ShiftToInit() {
    std::map<Id, std::int64_t> ends_ns;  // By domain.
    for (const profile::CallTime& time : lists_.times) {
      const ProcessClock& clock = clocks_.of_process[catalog_.threads[time.thread].process];
      if (time.kind() != CallKind::kMpiStartAndEnd || ends_ns.contains(clock.domain)) continue;
      profile::TraceReader reader(profile_, lists_);
      for (profile::TracedCall call; reader.Next(time.thread, call);) {
        const profile::CallSite& site = lists_.sites[call.site];
        if (site.nested || !recording::IsMpi(site.kind())) continue;
        if (site.kind() == CallKind::kMpiStartAndEnd && call.links.empty()) {
          ends_ns[clock.domain] = clock.Align(call.end_ns);
        }
        if (ends_ns.contains(clock.domain) || !call.links.empty()) break;
      }
    }
    if (ends_ns.empty()) return;
    for (ProcessClock& clock : clocks_.of_process) {
      clock.origin_ns = ends_ns.begin()->second;
      const auto own = ends_ns.find(clock.domain);
      if (own != ends_ns.end()) clock.shift_ns += clock.origin_ns - own->second;
    }
  }

  // False if a domain turned out to have several clocks, and has been split.
  bool Fit(bool trusts_domains) {
    const bool is_one = firsts_.size() <= 1;
    if (!is_one) ShiftToInit();
    EvidenceGatherer gatherer(clocks_);
    Replay(profile_, lists_, clocks_, gatherer)
        .Run(is_one ? std::optional(kCallsToCheck) : std::nullopt);
    if (!trusts_domains && !gatherer.false_domains().empty()) {
      FindDomains(gatherer.false_domains());
      return false;
    }
    gatherer.Finish();
    if (!is_one) Apply(DomainSolver(gatherer, firsts_.size()).Solve());
    return true;
  }

  void Apply(const std::vector<std::optional<ClockFit>>& fits) {
    double violation_ns = 0;
    double uncertainty_ns = 0;
    double drift = 0;
    std::int64_t moved_ns = 0;
    for (const profile::Thread& thread : catalog_.threads) {
      ProcessClock& clock = clocks_.of_process[thread.process];
      const ClockFit fit = fits[clock.domain].value_or(ClockFit{});
      clock.line = fit.line;
      violation_ns = std::max(violation_ns, fit.violation_ns);
      uncertainty_ns = std::max(uncertainty_ns, fit.uncertainty_ns);
      drift = std::max(drift, std::abs(fit.line.drift));
      for (const std::int64_t time_ns : {thread.start_ns, thread.end_ns}) {
        moved_ns = std::max(moved_ns, std::abs(clock.Align(time_ns) - time_ns));
      }
    }
    clocks_.uncertainty_ns = std::llround(uncertainty_ns);
    clocks_.most_repair_ns = std::llround(8 * (violation_ns + uncertainty_ns));
    const auto alone = std::ranges::count(fits, false, &std::optional<ClockFit>::has_value);
    if (alone < std::ssize(fits)) {
      clocks_.notes.push_back(fmt::format(
          "{} clocks were aligned by the trace's messages and collectives: times moved by up to "
          "{:.3f} ms, with a drift of up to {:.0f} ppm, and are uncertain by an estimated {:.3f} "
          "ms.",
          std::ssize(fits) - alone, 1e-6 * static_cast<double>(moved_ns), 1e6 * drift,
          1e-6 * uncertainty_ns));
    }
    if (alone != 0) {
      clocks_.notes.push_back(fmt::format(
          "{} clocks have no message or collective to be aligned by, so they go by the wall clock.",
          alone));
    }
  }

  const profile::Profile& profile_;
  const profile::Catalog& catalog_;
  const profile::CallLists& lists_;
  std::vector<profile::TraceRow> traces_;  // By rank.
  std::vector<profile::TraceRow> firsts_;  // Of each domain.
  Clocks clocks_;
};

}  // namespace

Clocks AlignClocks(const profile::Profile& profile, const profile::CallLists& lists) {
  return Aligner(profile, lists).Align();
}

}  // namespace stallprof::analysis
