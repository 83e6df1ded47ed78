# A consumer that outruns its producers: with polling_mode, and with a get_meta that waits in the controller.
scenario: stream
step: {workers: 2, prompts: 4, pace: 20, outruns: true, poll_s: 0.02}
iterations: 2
rounds: 2
ceilings: false
variants:
  polling: {backend: SimpleStorage, settings: {controller: {polling_mode: true}}}
  waiting: {backend: SimpleStorage, settings: {controller: {polling_mode: false}}}
