"""What a researcher writes: a loss and a network that reads the history, from idea to ranking."""

import torch

import training


class Recall(torch.nn.Module):
    wants_history = True

    def __init__(self):
        super().__init__()
        self.now, self.past = torch.nn.Linear(594, 52), torch.nn.EmbeddingBag(53, 52)

    def forward(self, observations, histories):
        return self.now(observations / 10) + self.past(histories.flatten(1) + 1)


def mirror_descent(logits, batch):
    log_policy = logits.masked_fill(~batch.action_masks, -1e9).log_softmax(1)
    step = log_policy - batch.probabilities.clamp(min=1e-9).log()
    return (log_policy.exp() * (0.5 * step - batch.advantages)).sum(1).mean()


def study(config):
    with training.Trainer(config, network=Recall, loss=mirror_descent) as trainer:
        for entry in trainer:
            if entry["progress"] > 0.3:
                break
    early, made = trainer.folder / "early.safetensors", {"group": config.group, "seed": config.seed}
    training.save_checkpoint(trainer.network, early, deals=entry["deals"], **made)
    final = training.resume(trainer.folder, network=Recall, loss=mirror_descent)
    return final, training.tournament([early, final, "greedy"], network=Recall, deals=20)
