// The start and end of MPI, and the making of communicators.
#include <array>
#include <atomic>
#include <string_view>

#include "sampler/mpi/communicators.h"
#include "sampler/mpi/handlers.h"
#include "sampler/mpi/storage.h"

namespace stallprof::sampler::mpi {
namespace {

using recording::LinkKind;
using recording::Shape;
using recording::TopologyRecord;

template <typename Record>
void Announce(const Record& record, std::string_view tail = {}) {
  sampler->write(Record::kType, {reinterpret_cast<const char*>(&record), sizeof record}, tail);
}

// Returns what the members of the new communicators know this collective by.
std::uint64_t LinkMaking(Invocation& call, Communicator& parent, Shape shape) {
  const recording::Link link = parent.NextCollective(shape);
  if (call.form() == Form::kBlocking) call.Link(LinkKind::kCollective, link);
  return Mix(link.context, link.order);
}

// False if this rank got no communicator.
bool ForwardDerive(Invocation& call) {
  if (!call.Forward()) return false;
  const std::uint64_t origin =
      LinkMaking(call, CommunicatorOf(call.At<MPI_Comm>(0)), Shape::kAllToAll);
  MPI_Comm made = *call.At<MPI_Comm*>(-1);
  if (made != MPI_COMM_NULL) AddCommunicator(made, origin);
  return made != MPI_COMM_NULL;
}

void RecordTopology(MPI_Comm comm) {
  constexpr int kMostTopologies = 64;
  constexpr int kMostDimensions = 16;
  static constinit std::atomic<int> recorded = 0;
  int count = 0;
  REAL(Cartdim_get)(comm, &count);
  if (count <= 0 || count > kMostDimensions || recorded >= kMostTopologies) return;
  ++recorded;
  std::array<int, kMostDimensions> sizes{};
  std::array<int, kMostDimensions> periods{};
  std::array<int, kMostDimensions> coordinates{};
  REAL(Cart_get)(comm, count, sizes.data(), periods.data(), coordinates.data());
  std::array<TopologyRecord::Axis, kMostDimensions> axes{};
  for (int i = 0; i < count; ++i) axes[i] = {sizes[i], coordinates[i], periods[i] != 0};
  Announce(TopologyRecord{CommunicatorOf(comm).context},
           {reinterpret_cast<const char*>(axes.data()), count * sizeof axes[0]});
}

}  // namespace

void NoteLoss(recording::LossRecord::Cause cause) { Announce(recording::LossRecord{cause, 0, 1}); }

void Time(Invocation& call) { call.Forward(); }

void Initialize(Invocation& call) {
  if (!call.Forward()) return;
  int level = MPI_THREAD_MULTIPLE;
  REAL(Query_thread)(&level);
  calls_overlap = level == MPI_THREAD_MULTIPLE;
  DescribeWorld();
  Announce(recording::WorldRecord{world.rank, world.local_size});
  is_running = true;
}

void Finalize(Invocation& call) {
  if (call.Forward()) call.Link(LinkKind::kCollective, world.NextCollective(Shape::kBarrier));
  is_running = false;
}

void Derive(Invocation& call) { ForwardDerive(call); }

void DeriveCartesian(Invocation& call) {
  if (ForwardDerive(call)) RecordTopology(*call.At<MPI_Comm*>(-1));
}

void Duplicate(Invocation& call) {
  if (!call.Forward()) return;
  Communicator& original = CommunicatorOf(call.At<MPI_Comm>(0));
  AddDuplicate(*call.At<MPI_Comm*>(call.form() == Form::kBlocking ? -1 : -2), original,
               LinkMaking(call, original, Shape::kAllToAll));
}

void Assemble(Invocation& call) {
  if (!call.Forward()) return;
  MPI_Comm made = *call.At<MPI_Comm*>(-1);
  if (made != MPI_COMM_NULL) AddCommunicatorByMembers(made);
}

void FreeCommunicator(Invocation& call) {
  if (const auto* comm = call.At<MPI_Comm*>(0)) ForgetCommunicator(*comm);
  call.Forward();
}

}  // namespace stallprof::sampler::mpi
