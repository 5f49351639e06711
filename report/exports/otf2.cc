#include <fmt/format.h>

#include "analysis/calls.h"
#include "analysis/readings.h"
#include "analysis/trace/slices.h"
#include "report/exports/exports.h"
#include "report/exports/otf2_definitions.h"
#include "report/units.h"

namespace stallprof::report {
namespace {

using profile::Id;
using profile::kNoId;
using recording::LinkKind;

// Of a blocking collective that OTF2 has a name for.
std::optional<OTF2_CollectiveOp> OperationOf(const std::string& call) {
  // In the order of OTF2_CollectiveOp.
  constexpr std::array<std::string_view, 17> kCalls = {"Barrier",
                                                       "Bcast",
                                                       "Gather",
                                                       "Gatherv",
                                                       "Scatter",
                                                       "Scatterv",
                                                       "Allgather",
                                                       "Allgatherv",
                                                       "Alltoall",
                                                       "Alltoallv",
                                                       "Alltoallw",
                                                       "Allreduce",
                                                       "Reduce",
                                                       "Reduce_scatter",
                                                       "Scan",
                                                       "Exscan",
                                                       "Reduce_scatter_block"};
  static_assert(kCalls.size() == OTF2_COLLECTIVE_OP_REDUCE_SCATTER_BLOCK + 1);
  const auto* known = std::ranges::find(kCalls, call.substr(call.find('_') + 1));
  if (known == kCalls.end()) return std::nullopt;
  return static_cast<OTF2_CollectiveOp>(known - kCalls.begin());
}

class Otf2Events : public analysis::SliceListener {
 public:
  Otf2Events(OTF2_Archive* archive, const profile::Catalog& catalog,
             const profile::CallLists& lists, Otf2Definitions& definitions)
      : archive_(archive), catalog_(catalog), lists_(lists), definitions_(definitions) {}

  std::uint64_t end_ns() const { return end_ns_; }

  void OnLane(analysis::Lane lane) override {
    const profile::Thread& thread = catalog_.threads[lane.thread];
    if (!lane.is_samples || lists_.traces.empty()) return Open(lane.thread);
    OpenNew({thread.process, "samples of " + ThreadName(thread)});
  }

  void OnEnter(std::int64_t time_ns, const analysis::Slice& slice) override {
    OTF2_EvtWriter_Enter(writer_, nullptr, time_ns, RegionOf(slice));
    for (const recording::Link& link : slice.links) {
      const auto [peer, communicator] = PartnerOf(link);
      if (link.kind == LinkKind::kSend) {
        OTF2_EvtWriter_MpiSend(writer_, nullptr, time_ns, peer, communicator, link.tag, link.bytes);
      } else if (link.kind == LinkKind::kSendStart) {
        OTF2_EvtWriter_MpiIsend(writer_, nullptr, time_ns, peer, communicator, link.tag, link.bytes,
                                link.order);
      } else if (link.kind == LinkKind::kReceiveStart) {
        OTF2_EvtWriter_MpiIrecvRequest(writer_, nullptr, time_ns, link.order);
      } else if (CollectiveOf(slice, link)) {
        OTF2_EvtWriter_MpiCollectiveBegin(writer_, nullptr, time_ns);
      }
    }
  }

  void OnLeave(std::int64_t time_ns, const analysis::Slice& slice) override {
    for (const recording::Link& link : slice.links) {
      const auto [peer, communicator] = PartnerOf(link);
      if (link.kind == LinkKind::kReceive) {
        OTF2_EvtWriter_MpiRecv(writer_, nullptr, time_ns, peer, communicator, link.tag, link.bytes);
      } else if (link.kind == LinkKind::kReceiveEnd) {
        OTF2_EvtWriter_MpiIrecv(writer_, nullptr, time_ns, peer, communicator, link.tag, link.bytes,
                                link.order);
      } else if (link.kind == LinkKind::kSendEnd) {
        OTF2_EvtWriter_MpiIsendComplete(writer_, nullptr, time_ns, link.order);
      } else if (link.kind == LinkKind::kCancel) {
        OTF2_EvtWriter_MpiRequestCancelled(writer_, nullptr, time_ns, link.order);
      } else if (const std::optional<OTF2_CollectiveOp> operation = CollectiveOf(slice, link)) {
        const bool receives = link.shape == recording::Shape::kOneToAll;
        OTF2_EvtWriter_MpiCollectiveEnd(writer_, nullptr, time_ns, *operation, communicator, peer,
                                        receives ? 0 : link.bytes, receives ? link.bytes : 0);
      }
    }
    OTF2_EvtWriter_Leave(writer_, nullptr, time_ns, RegionOf(slice));
    end_ns_ = std::max<std::uint64_t>(end_ns_, time_ns);
  }

  // A process's readings, and each thread's, have a location of their own.
  void AddReadings(std::vector<analysis::Reading> readings, const analysis::Clocks& clocks) {
    const auto owner = [](const analysis::Reading& r) { return std::pair(r.process, r.thread); };
    std::ranges::stable_sort(readings, {}, owner);
    std::optional<std::pair<Id, Id>> open;
    for (const analysis::Reading& reading : readings) {
      if (!reading.Number()) continue;
      if (std::exchange(open, owner(reading)) != owner(reading)) {
        OpenNew({reading.process,
                 reading.thread == kNoId
                     ? "readings"
                     : "readings of " + ThreadName(catalog_.threads[reading.thread]),
                 OTF2_LOCATION_TYPE_METRIC});
      }
      const auto* unit = std::get_if<std::string>(&reading.unit);
      const OTF2_Type type = OTF2_TYPE_DOUBLE;
      const OTF2_MetricValue value{.floating_point = *reading.Number()};
      const auto time_ns =
          std::max<std::int64_t>(clocks.Align(reading.process, reading.time_ns), 0);
      OTF2_EvtWriter_Metric(writer_, nullptr, time_ns,
                            definitions_.Metric(reading.name, unit == nullptr ? "" : *unit), 1,
                            &type, &value);
      end_ns_ = std::max<std::uint64_t>(end_ns_, time_ns);
    }
  }

  // Readers open the files of every location, also of one without events.
  void Finish() {
    Close();
    for (std::size_t id = 0; id < definitions_.locations().size(); ++id) {
      if (definitions_.locations()[id].events != 0) continue;
      Open(id);
      Close();
    }
    OTF2_Archive_CloseEvtFiles(archive_);
    OTF2_Archive_OpenDefFiles(archive_);
    for (std::size_t id = 0; id < definitions_.locations().size(); ++id) {
      OTF2_Archive_CloseDefWriter(archive_, OTF2_Archive_GetDefWriter(archive_, id));
    }
    OTF2_Archive_CloseDefFiles(archive_);
  }

 private:
  void Open(OTF2_LocationRef location) {
    Close();
    writer_ = OTF2_Archive_GetEvtWriter(archive_, location_ = location);
  }

  void OpenNew(Otf2Definitions::Location location) {
    definitions_.locations().push_back(std::move(location));
    Open(definitions_.locations().size() - 1);
  }

  void Close() {
    if (writer_ == nullptr) return;
    OTF2_EvtWriter_GetNumberOfEvents(writer_, &definitions_.locations()[location_].events);
    OTF2_Archive_CloseEvtWriter(archive_, std::exchange(writer_, nullptr));
  }

  OTF2_RegionRef RegionOf(const analysis::Slice& slice) {
    return slice.site == kNoId ? definitions_.RegionOfFunction(slice.function)
                               : definitions_.RegionOfSite(slice.site);
  }

  std::pair<std::uint32_t, OTF2_CommRef> PartnerOf(const recording::Link& link) const {
    return {definitions_.RankIn(link.context, link.peer), definitions_.Communicator(link.context)};
  }

  std::optional<OTF2_CollectiveOp> CollectiveOf(const analysis::Slice& slice,
                                                const recording::Link& link) const {
    if (link.kind != LinkKind::kCollective) return std::nullopt;
    return OperationOf(lists_.sites[slice.site].name);
  }

  OTF2_Archive* archive_;
  const profile::Catalog& catalog_;
  const profile::CallLists& lists_;
  Otf2Definitions& definitions_;
  OTF2_EvtWriter* writer_ = nullptr;
  OTF2_LocationRef location_ = 0;
  std::uint64_t end_ns_ = 0;
};

// Every failure in the library passes through here, so its calls need no checks of their own.
OTF2_ErrorCode KeepFirstError(void* first, const char* /*file*/, std::uint64_t /*line*/,
                              const char* /*function*/, OTF2_ErrorCode code, const char* /*format*/,
                              va_list /*arguments*/) {
  OTF2_ErrorCode& kept = *static_cast<OTF2_ErrorCode*>(first);
  if (kept == OTF2_SUCCESS && code > OTF2_SUCCESS) kept = code;
  return code;
}

void WriteArchive(const analysis::Selection& selection, OTF2_Archive* archive) {
  const analysis::Calls calls(selection);
  const analysis::Clocks clocks = analysis::AlignClocks(selection.profile(), calls.lists());
  Otf2Definitions definitions(selection, calls.lists());
  Otf2Events events(archive, selection.catalog(), calls.lists(), definitions);
  OTF2_Archive_SetCreator(archive, "stallprof");
  OTF2_Archive_OpenEvtFiles(archive);
  analysis::PlaySlices(selection, calls.lists(), clocks, events);
  events.AddReadings(analysis::ReadingsOf(selection), clocks);
  events.Finish();
  definitions.Write(OTF2_Archive_GetGlobalDefWriter(archive), events.end_ns());
}

}  // namespace

absl::Status WriteOtf2(const analysis::Selection& selection, const std::filesystem::path& anchor) {
  static constexpr OTF2_FlushCallbacks kAlwaysFlush{
      [](void*, OTF2_FileType, OTF2_LocationRef, void*, bool) -> OTF2_FlushType {
        return OTF2_FLUSH;
      },
      nullptr};
  OTF2_ErrorCode error = OTF2_SUCCESS;
  const OTF2_ErrorCallback earlier = OTF2_Error_RegisterCallback(KeepFirstError, &error);
  OTF2_Archive* archive = OTF2_Archive_Open(
      std::filesystem::absolute(anchor).parent_path().c_str(), anchor.stem().c_str(),
      OTF2_FILEMODE_WRITE, OTF2_CHUNK_SIZE_MIN, OTF2_CHUNK_SIZE_DEFINITIONS_DEFAULT,
      OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE);
  OTF2_Archive_SetFlushCallbacks(archive, &kAlwaysFlush, nullptr);
  OTF2_Archive_SetSerialCollectiveCallbacks(archive);
  if (error == OTF2_SUCCESS) WriteArchive(selection, archive);
  OTF2_Archive_Close(archive);
  OTF2_Error_RegisterCallback(earlier, nullptr);
  if (error == OTF2_SUCCESS) return absl::OkStatus();
  return absl::UnavailableError(
      fmt::format("cannot write {}: {}.\nChoose a writable place with room.", anchor.string(),
                  OTF2_Error_GetDescription(error)));
}

}  // namespace stallprof::report
