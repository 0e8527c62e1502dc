-- Makes Orthanc pass on every class of object that fundusd analyses.
-- fundusd skips whatever shows no fundus. Delete a line if none of your cameras writes that class.
local photographs = {
  ['1.2.840.10008.5.1.4.1.1.77.1.5.1'] = true, -- Ophthalmic Photography 8 Bit
  ['1.2.840.10008.5.1.4.1.1.77.1.5.2'] = true, -- Ophthalmic Photography 16 Bit
  ['1.2.840.10008.5.1.4.1.1.77.1.5.5'] = true, -- Wide Field, Stereographic Projection
  ['1.2.840.10008.5.1.4.1.1.77.1.5.6'] = true, -- Wide Field, 3D Coordinates
  ['1.2.840.10008.5.1.4.1.1.77.1.4'] = true, -- VL Photographic
  ['1.2.840.10008.5.1.4.1.1.7'] = true, -- Secondary Capture
  ['1.2.840.10008.5.1.4.1.1.7.4'] = true, -- Multi-frame True Color Secondary Capture
}

function OnStoredInstance(instance, tags, metadata, origin)
  local own = origin['RemoteAet'] == 'FUNDUSD' or tags['Manufacturer'] == 'fundusd'
  if photographs[tags['SOPClassUID']] and not own then
    SendToModality(instance, 'fundusd')
  end
end
