"""Everything that touches Ray and TransferQueue: cluster, backends, clients, payloads and preflight."""
