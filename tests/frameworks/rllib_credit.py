"""Run by test_rllib.py inside a network namespace: check the batch that RLlib's learner gets."""

import numpy as np
import ray
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner

from examples import rllib_self_play as example
from ten_chinese_env import views
from tests.frameworks.credit import check_episode

seats = set()


class Watch(PPOTorchLearner):
    def _make_batch_if_necessary(self, training_data):
        batch = super()._make_batch_if_necessary(training_data)
        columns = batch["all_seats"]
        observations = np.asarray(columns["obs"]["observation"])
        # RLlib adds each seat's last observation to its deal, as a row that the loss leaves out.
        start = 0
        for end in np.flatnonzero(views(observations)["turn"] == 24):
            assert np.asarray(columns["loss_mask"])[start : end + 1].tolist()[-2:] == [True, False]
            actions, targets = columns["actions"][start:end], columns["value_targets"][start:end]
            seats.add(check_episode(observations[start:end], observations[end], actions, targets))
            start = end + 1
        assert start == len(observations)
        return batch


if __name__ == "__main__":
    if not example.is_offline():
        raise SystemExit("this starts Ray, so it runs only through test_rllib.py")
    example.start_ray()
    config = example.configure(steps=1000, players=3, seed=0)
    config.training(lambda_=1.0, train_batch_size_per_learner=256).learners(learner_class=Watch)
    config.build_algo().train()
    ray.shutdown()
    print(f"seats checked: {sorted(seats)}")
