#include "analysis/trace/messages.h"

namespace stallprof::analysis {
namespace {

using recording::Link;
using recording::LinkKind;

constexpr std::int32_t kAny = -1;

// An open receive that holds up more than this is taken to have been freed.
constexpr std::size_t kMostHeldReceives = 4096;

}  // namespace

void MessageMatcher::StartSend(const CallPtr& call, const Link& link) {
  const Route route{link.context, link.peer, call->rank, link.tag};
  if (!is_traced_(link.peer) && !Has(route, &Channel::receives)) return;
  Channel& channel = channels_[route];
  if (!channel.sends.empty()) {
    const Call& before = *channel.sends.rbegin()->second.start;
    if (before.thread != call->thread && !before.has_ended) channel.is_certain = false;
  }
  const bool is_whole = link.kind == LinkKind::kSend;
  channel.sends[++serial_] = {call, is_whole ? call : nullptr, link.order, link.bytes};
  if (!is_whole) open_sends_[{call->process, link.order}] = {route, serial_};
  under_way_.insert({{link.context, link.peer}, serial_});
  touched_.push_back(route);
}

// Or cancels it. One that has been matched is no longer open, and cannot wait for its receiver.
void MessageMatcher::EndSend(const CallPtr& call, const Link& link) {
  const auto open = open_sends_.extract({call->process, link.order});
  if (open.empty()) return;
  const auto& [route, serial] = open.mapped();
  const auto channel = channels_.find(route);
  if (channel == channels_.end() || !channel->second.sends.contains(serial)) return;
  channel->second.sends[serial].end = call;
  if (link.kind != LinkKind::kCancel) return;
  TakeSend(route, channel->second, serial);
  touched_.push_back(route);
}

CallPtr MessageMatcher::Close(const Request& request) {
  const auto found = open_receives_.find(request);
  if (found == open_receives_.end()) return nullptr;
  const OpenReceive open = std::move(found->second);
  open_receives_.erase(found);
  open_by_route_.erase({open.route, request});
  touched_.insert(touched_.end(), open.holds_up.begin(), open.holds_up.end());
  return open.post;
}

void MessageMatcher::EndReceive(const CallPtr& call, const Link& link) {
  const CallPtr post = Close({call->process, link.order});
  const Route route{link.context, call->rank, link.peer, link.tag};
  if (!is_traced_(link.peer) && !Has(route, &Channel::sends)) {
    ++unmatched_receives_;
    return;
  }
  Channel& channel = channels_[route];
  if (!channel.receives.empty()) {
    const Call& other = *channel.receives.rbegin()->second.post;
    if (other.thread != (post ? post : call)->thread) channel.is_certain = false;
  }
  channel.receives.insert({link.order, {post ? post : call, call}});
  ++call->awaited;
  touched_.push_back(route);
}

void MessageMatcher::Begin(const CallPtr& call) {
  for (const Link& link : call->links) {
    const Request request{call->process, link.order};
    switch (link.kind) {
      case LinkKind::kSend:
      case LinkKind::kSendStart:
        StartSend(call, link);
        break;
      case LinkKind::kCancel:
        Close(request);
        [[fallthrough]];
      case LinkKind::kSendEnd:
        EndSend(call, link);
        break;
      case LinkKind::kReceiveStart: {
        const Route route{link.context, call->rank, std::max(link.peer, kAny),
                          std::max(link.tag, kAny)};
        Close(request);
        open_receives_[request] = {route, call};
        open_by_route_.insert({route, request});
        break;
      }
      case LinkKind::kReceive:
      case LinkKind::kReceiveEnd:
        EndReceive(call, link);
        break;
      default:
        break;
    }
  }
  MatchTouched();
}

// A probe found the first message that no open receive takes.
void MessageMatcher::End(const CallPtr& call) {
  for (const Link& link : call->links) {
    if (link.kind != LinkKind::kProbe) continue;
    const Route route{link.context, call->rank, link.peer, link.tag};
    const auto channel = channels_.find(route);
    if (channel == channels_.end() || channel->second.sends.empty()) continue;
    const auto& sends = channel->second.sends;
    auto send = sends.begin();
    for (auto open = open_by_route_.lower_bound({route, {}});
         open != open_by_route_.end() && open->first == route && std::next(send) != sends.end();
         ++open) {
      ++send;
    }
    on_message_({.send = send->second.start, .receive = call, .is_certain = false});
  }
}

// Until such a receive has ended, it is not known whether it took a message of this route.
MessageMatcher::OpenReceive* MessageMatcher::EarlierOpenReceive(const Route& route,
                                                                profile::Id process,
                                                                std::uint32_t order) {
  if (open_by_route_.empty()) return nullptr;
  const auto [context, receiver, sender, tag] = route;
  for (const Route& wider :
       {route, Route{context, receiver, kAny, tag}, Route{context, receiver, sender, kAny},
        Route{context, receiver, kAny, kAny}}) {
    const auto first = open_by_route_.lower_bound({wider, {process, 0}});
    if (first != open_by_route_.end() && first->first == wider &&
        first->second < Request{process, order}) {
      return &open_receives_[first->second];
    }
  }
  return nullptr;
}

MessageMatcher::Send MessageMatcher::TakeSend(const Route& route, Channel& channel,
                                              std::int64_t serial) {
  const auto found = channel.sends.find(serial);
  Send send = std::move(found->second);
  channel.sends.erase(found);
  if (!send.end) open_sends_.erase({send.start->process, send.order});
  under_way_.erase({{std::get<0>(route), std::get<1>(route)}, serial});
  return send;
}

void MessageMatcher::Match(const Route& route) {
  const auto found = channels_.find(route);
  if (found == channels_.end()) return;
  Channel& channel = found->second;
  const Mailbox mailbox{std::get<0>(route), std::get<1>(route)};
  while (!channel.sends.empty() && !channel.receives.empty()) {
    const auto first = channel.receives.begin();
    if (OpenReceive* open = EarlierOpenReceive(route, first->second.post->process, first->first)) {
      open->holds_up.insert(route);
      if (channel.receives.size() + open->holds_up.size() <= kMostHeldReceives) return;
      const auto start = open_by_route_.lower_bound({open->route, {open->post->process, 0}});
      const Request request = start->second;
      const bool is_here = open->route == route;
      const CallPtr post = Close(request);
      if (is_here) channel.receives.insert({request.second, {post, nullptr}});
      continue;
    }
    const Receive receive = std::move(first->second);
    channel.receives.erase(first);
    const std::int64_t serial = channel.sends.begin()->first;
    const Send send = TakeSend(route, channel, serial);
    if (!receive.end) continue;
    const auto oldest = under_way_.lower_bound({mailbox, 0});
    const bool overtook =
        oldest != under_way_.end() && oldest->first == mailbox && oldest->second < serial;
    on_message_({send.start, send.end, receive.post, receive.end, send.bytes, overtook,
                 channel.is_certain});
  }
  if (channel.sends.empty() && channel.receives.empty()) channels_.erase(found);
}

void MessageMatcher::MatchTouched() {
  // Oldest first, so that a message is not taken to overtake one that the same call receives.
  const auto age = [this](const Route& route) {
    const auto channel = channels_.find(route);
    return channel == channels_.end() || channel->second.sends.empty()
               ? 0
               : channel->second.sends.begin()->first;
  };
  if (touched_.size() > 1) std::ranges::sort(touched_, std::greater(), age);
  while (!touched_.empty()) {
    const Route route = touched_.back();
    touched_.pop_back();
    Match(route);
  }
}

void MessageMatcher::Finish() {
  while (!open_receives_.empty()) {
    const Request request = open_receives_.begin()->first;
    const Route route = open_receives_.begin()->second.route;
    const CallPtr post = Close(request);
    if (channels_.contains(route)) channels_[route].receives.insert({request.second, {post, {}}});
  }
  MatchTouched();
  for (const auto& [route, channel] : channels_) {
    for (const auto& [order, receive] : channel.receives)
      unmatched_receives_ += receive.end ? 1 : 0;
  }
}

}  // namespace stallprof::analysis
