// Track events, with the field numbers of Perfetto's protos/perfetto/trace/.
#include <fmt/format.h>

#include <map>
#include <protozero/pbf_writer.hpp>

#include "analysis/calls.h"
#include "analysis/readings.h"
#include "analysis/trace/slices.h"
#include "report/exports/exports.h"
#include "report/numbering.h"
#include "report/units.h"

namespace stallprof::report {
namespace {

using profile::Id;
using profile::kNoId;
using protozero::pbf_writer;

namespace packet {
constexpr int kInTrace = 1, kTimestamp = 8, kSequence = 10, kEvent = 11, kInterned = 12,
              kFlags = 13, kTrack = 60;
constexpr int kStateCleared = 1, kNeedsState = 2;
}  // namespace packet
namespace track {
constexpr int kUuid = 1, kName = 2, kProcess = 3, kThread = 4, kParent = 5, kCounter = 8;
constexpr int kPid = 1, kTid = 2, kThreadName = 5, kProcessName = 6;
}  // namespace track
namespace event {
constexpr int kAnnotation = 4, kType = 9, kNameId = 10, kTrack = 11, kCounterValue = 44, kFlow = 47,
              kLastFlow = 48;
constexpr int kBegin = 1, kEnd = 2, kCounter = 4;
}  // namespace event
namespace annotation {
constexpr int kInteger = 4, kName = 10, kStringId = 17;
}  // namespace annotation
namespace interned {
constexpr int kEventNames = 2, kAnnotationStrings = 29, kId = 1, kText = 2;
}  // namespace interned

class Perfetto : public analysis::SliceListener {
 public:
  Perfetto(const profile::Catalog& catalog, const profile::CallLists& lists, std::ostream& out)
      : catalog_(catalog), lists_(lists), out_(out), site_texts_(lists.sites.size()) {
    Packet([](pbf_writer& message) { message.add_uint32(packet::kFlags, packet::kStateCleared); });
  }

  void OnLane(analysis::Lane lane) override {
    track_ = ThreadTrack(lane.thread);
    if (!lane.is_samples) return;
    track_ = AddTrack(track_, [](pbf_writer& about) { about.add_string(track::kName, "samples"); });
  }

  void OnEnter(std::int64_t time_ns, const analysis::Slice& slice) override {
    const bool is_call = slice.site != kNoId;
    const std::uint64_t name =
        Intern(interned::kEventNames,
               is_call ? lists_.sites[slice.site].name : catalog_.functions[slice.function].name);
    std::vector<std::tuple<const char*, int, std::int64_t>> details;
    if (slice.events != 0) details.emplace_back("events", annotation::kInteger, slice.events);
    if (is_call) Describe(slice, details);
    Event(time_ns, track_, event::kBegin, [&](pbf_writer& message) {
      message.add_uint64(event::kNameId, name);
      for (const std::int64_t number : slice.messages) {
        message.add_fixed64(number > 0 ? event::kFlow : event::kLastFlow, std::abs(number));
      }
      for (const auto& [key, field, value] : details) {
        pbf_writer detail(message, event::kAnnotation);
        detail.add_string(annotation::kName, key);
        detail.add_int64(field, value);
      }
    });
  }

  void OnLeave(std::int64_t time_ns, const analysis::Slice& /*slice*/) override {
    Event(time_ns, track_, event::kEnd, [](pbf_writer& /*message*/) {});
  }

  void AddReading(const analysis::Reading& reading, std::int64_t time_ns, double value) {
    std::uint64_t& counter = counters_[{reading.process, reading.thread, reading.name}];
    if (counter == 0) {
      const std::uint64_t parent = reading.thread != kNoId    ? ThreadTrack(reading.thread)
                                   : reading.process != kNoId ? ProcessTrack(reading.process)
                                                              : 0;
      counter = AddTrack(parent, [&](pbf_writer& about) {
        about.add_string(track::kName, Printable(reading.name));
        about.add_string(track::kCounter, "");
      });
    }
    Event(time_ns, counter, event::kCounter,
          [value](pbf_writer& message) { message.add_double(event::kCounterValue, value); });
  }

 private:
  using Fill = absl::FunctionRef<void(pbf_writer&)>;

  void Packet(Fill fill) {
    bytes_.clear();
    {
      pbf_writer trace(bytes_);
      pbf_writer message(trace, packet::kInTrace);
      message.add_uint32(packet::kSequence, 1);
      fill(message);
    }
    out_ << bytes_;
  }

  void Event(std::int64_t time_ns, std::uint64_t uuid, int type, Fill fill) {
    Packet([&](pbf_writer& message) {
      message.add_uint64(packet::kTimestamp, std::max<std::int64_t>(time_ns, 0));
      message.add_uint32(packet::kFlags, packet::kNeedsState);
      pbf_writer body(message, packet::kEvent);
      body.add_enum(event::kType, type);
      body.add_uint64(event::kTrack, uuid);
      fill(body);
    });
  }

  std::int64_t Intern(int field, const std::string& text) {
    Numbering<std::string>& known = interned_[field];
    const std::size_t count = known.values().size();
    const std::int64_t id = known.Of(text) + 1;
    if (known.values().size() == count) return id;
    Packet([&](pbf_writer& message) {
      message.add_uint32(packet::kFlags, packet::kNeedsState);
      pbf_writer data(message, packet::kInterned);
      pbf_writer entry(data, field);
      entry.add_int64(interned::kId, id);
      entry.add_string(interned::kText, Printable(text));
    });
    return id;
  }

  void Describe(const analysis::Slice& call,
                std::vector<std::tuple<const char*, int, std::int64_t>>& details) {
    const profile::CallSite& site = lists_.sites[call.site];
    std::int64_t& text = site_texts_[call.site];
    if (text == 0) {
      text = Intern(interned::kAnnotationStrings,
                    analysis::PathText(catalog_, analysis::OwnPart(catalog_, site.path)));
    }
    details.emplace_back("site", annotation::kStringId, text);
    if (call.links.empty()) return;
    const recording::Link& first = call.links[0];
    if (recording::NamesFile(first.kind) && profile::IsIn(first.peer, lists_.objects)) {
      details.emplace_back("path", annotation::kStringId,
                           Intern(interned::kAnnotationStrings, lists_.objects[first.peer]));
    } else if (recording::IsMpi(site.kind()) && call.links.size() == 1 && first.peer >= 0) {
      details.emplace_back("peer", annotation::kInteger, first.peer);
    }
    std::uint64_t bytes = 0;
    for (const recording::Link& link : call.links) bytes += link.bytes;
    if (bytes != 0) details.emplace_back("bytes", annotation::kInteger, bytes);
  }

  std::uint64_t AddTrack(std::uint64_t parent, Fill fill) {
    ++tracks_;
    Packet([&](pbf_writer& message) {
      pbf_writer about(message, packet::kTrack);
      about.add_uint64(track::kUuid, tracks_);
      if (parent != 0) about.add_uint64(track::kParent, parent);
      fill(about);
    });
    return tracks_;
  }

  // Real ids repeat across hosts and execs, so they go in the names, and Perfetto gets new ones.
  std::uint64_t ProcessTrack(Id id) {
    std::uint64_t& uuid = processes_[id];
    if (uuid != 0) return uuid;
    return uuid = AddTrack(0, [&](pbf_writer& about) {
             pbf_writer process(about, track::kProcess);
             process.add_uint32(track::kPid, id + 1);
             process.add_string(track::kProcessName, ProcessName(catalog_.processes[id]));
           });
  }

  std::uint64_t ThreadTrack(Id id) {
    const profile::Thread& thread = catalog_.threads[id];
    std::uint64_t& uuid = threads_[id];
    if (uuid != 0) return uuid;
    return uuid = AddTrack(ProcessTrack(thread.process), [&](pbf_writer& about) {
             pbf_writer message(about, track::kThread);
             message.add_uint32(track::kPid, thread.process + 1);
             message.add_uint64(track::kTid, catalog_.processes.size() + 1 + id);
             message.add_string(track::kThreadName, ThreadName(thread));
           });
  }

  const profile::Catalog& catalog_;
  const profile::CallLists& lists_;
  std::ostream& out_;
  std::string bytes_;
  std::uint64_t tracks_ = 0;
  std::uint64_t track_ = 0;  // Of the lane.
  std::map<Id, std::uint64_t> processes_;
  std::map<Id, std::uint64_t> threads_;
  std::map<std::tuple<Id, Id, std::string>, std::uint64_t> counters_;
  std::map<int, Numbering<std::string>> interned_;  // By field.
  std::vector<std::int64_t> site_texts_;
};

}  // namespace

void WritePerfetto(const analysis::Selection& selection, std::ostream& out) {
  const analysis::Calls calls(selection);
  const analysis::Clocks clocks = analysis::AlignClocks(selection.profile(), calls.lists());
  Perfetto trace(selection.catalog(), calls.lists(), out);
  analysis::PlaySlices(selection, calls.lists(), clocks, trace);
  for (const analysis::Reading& reading : analysis::ReadingsOf(selection)) {
    if (const std::optional<double> value = reading.Number()) {
      trace.AddReading(reading, clocks.Align(reading.process, reading.time_ns), *value);
    }
  }
}

}  // namespace stallprof::report
