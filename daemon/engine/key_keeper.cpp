#include "daemon/engine/key_keeper.hpp"

#include "shm/keys.hpp"

namespace allot::engine {

void KeyKeeper::restore() {
  for (const ledger::Key& key : context_.books.keys()) {
    if (!key.in_use) continue;
    shm::KeyNode& node = context_.segment.key_nodes[key.use.node];
    const shm::KeyClaim claim{digest_of(key.use), static_cast<std::uint64_t>(key.use.request)};
    shm::fill_key_node(node, claim, {key.id.slot, key.id.generation, key.id.created_ms}, key.deadline_ms,
                       shared(key.ending));
    shm::Shared<std::uint64_t>& chain = context_.segment.chain_of(claim.key);
    const shm::ChainHead head{chain.peek()};
    node.next.put(head.first());
    chain.store(head.next(key.use.node + 1).bits);
  }
}

void KeyKeeper::fence_all() {
  for (shm::Shared<std::uint64_t>& chain : context_.segment.key_chains) bump(chain);
}

void KeyKeeper::on_ending(std::uint32_t node, shm::State ending, std::uint64_t deadline_ms) const {
  context_.segment.key_nodes[node].deadline_ms.put(deadline_ms);
  if (shm::in_place(shm::Safeguard::ending_in_node)) context_.segment.key_nodes[node].ending.store(ending);
}

void KeyKeeper::on_loss(std::uint32_t node, shm::Digest key) {
  context_.segment.key_nodes[node].ending.store(shm::State::voided);
  unlink(node, key);
}

bool KeyKeeper::forget_old() {
  constexpr std::uint64_t kKeysPerRound = 8192;
  constexpr std::uint64_t kLookAhead = 8;
  const ledger::Books& books = context_.books;
  const auto retention_ms = static_cast<std::uint64_t>(context_.config->keys.retention.count());
  const auto is_due = [&](std::uint64_t since_ms) { return since_ms + retention_ms < context_.now.ms; };
  const std::deque<std::uint32_t>& ended = books.ended_keys();

  ledger::KeysForgotten forgotten{};
  for (std::uint64_t& count = forgotten.of_reserves;
       count < std::min<std::uint64_t>(ended.size(), kKeysPerRound); ++count) {
    const ledger::Key& key = books.keys()[ended[count]];
    if (!is_due(key.ended_ms)) break;
    if (count + kLookAhead < ended.size()) {
      shm::prefetch_to_write(
          &context_.segment.chain_of(digest_of(books.keys()[ended[count + kLookAhead]].use)));
    }
    unlink(key.use.node, digest_of(key.use));
    nodes_.let_go(key.use.node);
  }
  while (forgotten.of_frees < books.free_keys().size() &&
         is_due(books.free_keys()[forgotten.of_frees].time_ms)) {
    ++forgotten.of_frees;
  }
  if (forgotten.of_reserves + forgotten.of_frees != 0) context_.recorder.record(forgotten);
  return forgotten.of_reserves == kKeysPerRound;
}

// Losing the race bumps the version as well.
void KeyKeeper::bump(shm::Shared<std::uint64_t>& chain) {
  const shm::ChainHead head{chain.load()};
  chain.replace(head.bits, head.next(head.first()).bits);
}

// The node may never have been linked, or an earlier daemon may have unlinked it.
void KeyKeeper::unlink(std::uint32_t node, shm::Digest key) {
  constexpr unsigned kMaxChain = 100'000;
  const std::span<shm::KeyNode> nodes = context_.segment.key_nodes;
  shm::Shared<std::uint64_t>& chain = context_.segment.chain_of(key);
  const shm::ChainHead head{chain.load()};
  if (head.first() == node + 1 && chain.replace(head.bits, head.next(nodes[node].next.load()).bits)) return;

  // If that CAS lost, another node has been linked in front.
  std::uint32_t link = shm::ChainHead{chain.load()}.first();
  for (unsigned walked = 0; link != 0; ++walked) {
    if (link > nodes.size() || link == node + 1 || walked == kMaxChain)
      return context_.report_damage("a key chain is broken");
    shm::Shared<std::uint32_t>& next = nodes[link - 1].next;
    link = next.load();
    if (link != node + 1) continue;
    next.store(nodes[node].next.load());
    if (shm::in_place(shm::Safeguard::chain_bump)) bump(chain);
    return;
  }
}

}  // namespace allot::engine
