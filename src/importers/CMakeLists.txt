lockstep_part(importers PUBLIC lockstep::tasks)
