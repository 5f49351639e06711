#include <optional>

#include "sampler/mpi/handlers.h"
#include "sampler/mpi/requests.h"
#include "sampler/mpi/storage.h"

namespace stallprof::sampler::mpi {
namespace {

using recording::Direction;
using recording::LinkKind;

HandleMap<Request, 256> matched_messages;

Request SendOf(std::uint64_t bytes, int destination, int tag, MPI_Comm comm) {
  const Communicator& communicator = CommunicatorOf(comm);
  const int peer = communicator.peers->InWorld(destination);
  return {.kind = Request::kSend,
          .transfer = {peer, communicator.peers->group, Direction::kOut, bytes},
          .link = {.peer = peer, .tag = tag, .context = communicator.context, .bytes = bytes},
          .is_linked = peer >= 0};
}

Request ReceiveOf(int source, int tag, MPI_Comm comm) {
  const Communicator& communicator = CommunicatorOf(comm);
  const int peer = communicator.peers->InWorld(source);
  const bool is_any = source == MPI_ANY_SOURCE;
  return {
      .kind = Request::kReceive,
      .transfer = {peer, is_any ? recording::kAnySource : communicator.peers->group,
                   Direction::kIn},
      .link = {.peer = peer, .tag = tag == MPI_ANY_TAG ? -1 : tag, .context = communicator.context},
      .peers = communicator.peers,
      .is_linked = is_any || peer >= 0};
}

// The status, if the call has one rather than a request.
const MPI_Status* StatusIfBlocking(Invocation& call, MPI_Status& spare) {
  return call.form() == Form::kBlocking ? call.KeepStatus(&spare) : nullptr;
}

// The receive's source is at `source_index`, and its tag and the communicator follow.
void Exchange(Invocation& call, int source_index) {
  MPI_Status spare;
  const MPI_Status* status = StatusIfBlocking(call, spare);
  if (!call.Forward()) return;
  const auto [count, type, destination, send_tag] = call.From<Count, MPI_Datatype, int, int>(1);
  const auto [source, tag, comm] = call.From<int, int, MPI_Comm>(source_index);
  if (destination != MPI_PROC_NULL) {
    Request send = SendOf(BytesOf(count, type), destination, send_tag, comm);
    Complete(call, send, nullptr);
  }
  if (source == MPI_PROC_NULL) return;
  Request receive = ReceiveOf(source, tag, comm);
  if (status == nullptr && !kIsendrecvHasStatus) {
    const auto [room, room_type] = call.From<Count, MPI_Datatype>(source_index == 8 ? 6 : 1);
    receive.link.bytes = receive.transfer.bytes = BytesOf(room, room_type);
    receive.has_status = false;
    receive.is_linked = source != MPI_ANY_SOURCE && tag != MPI_ANY_TAG;
  }
  Submit(call, receive, status);
}

// The probe's flag is at `flag_index`, if it has one. Nothing if it found no message.
std::optional<Request> ForwardProbe(Invocation& call, std::optional<int> flag_index) {
  MPI_Status spare;
  const MPI_Status* status = call.KeepStatus(&spare);
  if (!call.Forward()) return std::nullopt;
  if (flag_index && *call.At<int*>(*flag_index) == 0) {
    call.FindNothing();
    return std::nullopt;
  }
  const auto [source, tag, comm] = call.From<int, int, MPI_Comm>(0);
  if (source == MPI_PROC_NULL) return std::nullopt;
  Request found = ReceiveOf(source, tag, comm);
  TakeStatus(found, *status);
  return found;
}

void LinkProbe(Invocation& call, const std::optional<Request>& found) {
  if (found && found->is_linked) call.Link(LinkKind::kProbe, found->link);
}

// The probe has taken the message, so it is the receive of the trace. The later call has the bytes.
void KeepMatch(Invocation& call, std::optional<Request> found) {
  if (!found) return;
  Number(call, *found);
  if (found->is_linked) call.Link(LinkKind::kReceive, found->link);
  found->is_linked = false;
  if (matched_messages.Add(Lock(), *call.At<MPI_Message*>(-2), *found) == nullptr)
    NoteLoss(recording::LossRecord::kCalls);
}

// Partitioned operations match only each other.
void SubmitPartitioned(Invocation& call, Request request) {
  request.link.context = Mix(request.link.context, UINT64_MAX);
  Submit(call, request);
}

}  // namespace

[[gnu::flatten]] void Send(Invocation& call) {
  if (!call.Forward()) return;
  const auto [count, type, destination, tag, comm] =
      call.From<Count, MPI_Datatype, int, int, MPI_Comm>(1);
  if (destination == MPI_PROC_NULL) return;
  Request send = SendOf(BytesOf(count, type), destination, tag, comm);
  Submit(call, send);
}

[[gnu::flatten]] void Receive(Invocation& call) {
  MPI_Status spare;
  const MPI_Status* status = StatusIfBlocking(call, spare);
  if (!call.Forward()) return;
  const auto [source, tag, comm] = call.From<int, int, MPI_Comm>(3);
  if (source == MPI_PROC_NULL) return;
  Request receive = ReceiveOf(source, tag, comm);
  Submit(call, receive, status);
}

[[gnu::flatten]] void SendReceive(Invocation& call) { Exchange(call, 8); }
void SendReceiveInPlace(Invocation& call) { Exchange(call, 5); }

void SendPartitions(Invocation& call) {
  if (!call.Forward()) return;
  const auto [partitions, count, type, destination, tag, comm] =
      call.From<int, MPI_Count, MPI_Datatype, int, int, MPI_Comm>(1);
  if (destination == MPI_PROC_NULL) return;
  SubmitPartitioned(call, SendOf(BytesOf(partitions * count, type), destination, tag, comm));
}

void ReceivePartitions(Invocation& call) {
  if (!call.Forward()) return;
  const auto [source, tag, comm] = call.From<int, int, MPI_Comm>(4);
  if (source != MPI_PROC_NULL) SubmitPartitioned(call, ReceiveOf(source, tag, comm));
}

void Probe(Invocation& call) { LinkProbe(call, ForwardProbe(call, std::nullopt)); }
void TryProbe(Invocation& call) { LinkProbe(call, ForwardProbe(call, 3)); }
void Match(Invocation& call) { KeepMatch(call, ForwardProbe(call, std::nullopt)); }
void TryMatch(Invocation& call) { KeepMatch(call, ForwardProbe(call, 3)); }

void ReceiveMatched(Invocation& call) {
  std::optional<Request> receive;
  if (const auto* message = call.At<MPI_Message*>(3)) {
    const Lock lock;
    if (const Request* known = matched_messages.Find(lock, *message)) receive = *known;
    matched_messages.Erase(lock, *message);
  }
  MPI_Status spare;
  const MPI_Status* status = StatusIfBlocking(call, spare);
  if (call.Forward() && receive) Submit(call, *receive, status);
}

}  // namespace stallprof::sampler::mpi
