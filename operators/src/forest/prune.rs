//! Cuts a grown tree back to a number of leaves.

use super::grow::TreeNode;

/// Keeps the splits that gain most, with all splits above them. Those that tie at the limit all go,
/// so the result does not depend on the order in which the tree grew.
pub(super) fn prune(nodes: &mut Vec<TreeNode>, max_leaves: usize) {
    if nodes.len().div_ceil(2) <= max_leaves {
        return;
    }
    // The greatest gain at or below each node. Children stand after their parent.
    let mut strengths = vec![f64::NEG_INFINITY; nodes.len()];
    for (index, node) in nodes.iter().enumerate().rev() {
        if let TreeNode::Split { gain, children, .. } = *node {
            let below = strengths[children as usize].max(strengths[children as usize + 1]);
            // Without the last bits, in which workers' sums differ.
            strengths[index] = below.max(f64::from_bits((gain.to_bits() + (1 << 27)) >> 28 << 28));
        }
    }
    let mut ranked = strengths.clone();
    let too_weak = *ranked.select_nth_unstable_by(max_leaves - 1, |a, b| b.total_cmp(a)).1;
    let (mut kept, mut sources) = (Vec::with_capacity(2 * max_leaves), vec![0]);
    while let Some(&source) = sources.get(kept.len()) {
        kept.push(match std::mem::replace(&mut nodes[source], TreeNode::Leaf) {
            TreeNode::Split { cut, gain, children } if strengths[source] > too_weak => {
                sources.extend([children as usize, children as usize + 1]);
                TreeNode::Split { cut, gain, children: sources.len() as u32 - 2 }
            }
            _ => TreeNode::Leaf,
        });
    }
    *nodes = kept;
}
