default:
  people: 600
  seed: 0
  # Another site: a memory clinic whose scores and volumes are shifted, with no PET or CSF.
  external: false
  # How many people get T1 volumes when scans are asked for (null: everyone), and how many each.
  scanned_people: null
  scans_a_person: 2
paper:
  people: 2114
demo:
  people: 300
  scanned_people: 28
  scans_a_person: 1
tiny:
  people: 40
  scanned_people: 6
  scans_a_person: 1
